"""As much of the NATS protocol as shows the bridge's subjects and headers. tests/real has the real server."""

import contextlib
import json
import socket
import threading

from tests.support.puppets import PATIENCE

_INFO = {
    "server_id": "fake",
    "version": "2.12.0",
    "auth_required": True,
    "headers": True,
    "max_payload": 1 << 20,
}


class FakeNatsServer:
    def __init__(self):
        self.published, self.subscriptions = [], {}
        self._changed = threading.Condition()
        self._listener = socket.create_server(("127.0.0.1", 0))
        url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"
        self.env = {"NATS_URL": url, "NATS_HOME": "gpu", "NATS_PASSWORD": "not-a-real-password"}
        threading.Thread(target=self._serve_connection, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def wait_for(self, condition):
        with self._changed:
            result = self._changed.wait_for(condition, PATIENCE)
        assert result, f"Timed out with subscriptions={self.subscriptions} and published={self.published}"
        return result

    def deliver_message(self, subscription, subject, payload, reply_subject=""):
        subscription_id = self.wait_for(lambda: self.subscriptions.get(subscription))
        header = " ".join(
            filter(None, ["MSG", subject, subscription_id, reply_subject, str(len(payload.encode()))])
        )
        self._connection.sendall(f"{header}\r\n{payload}\r\n".encode())

    def _serve_connection(self):
        self._connection = self._listener.accept()[0]
        with contextlib.suppress(OSError), self._connection, self._connection.makefile("rb") as stream:
            self._connection.sendall(f"INFO {json.dumps(_INFO)}\r\n".encode())
            for line in stream:
                with self._changed:
                    self._handle_command(stream, *line.decode().split())
                    self._changed.notify_all()

    def _handle_command(self, stream, command, *arguments):
        if command == "PING":
            self._connection.sendall(b"PONG\r\n")
        elif command == "SUB":
            self.subscriptions[arguments[0]] = arguments[-1]
        elif command in ("PUB", "HPUB"):
            *subjects, total_size = arguments
            header_size = int(subjects.pop()) if command == "HPUB" else 0
            data = stream.read(int(total_size) + 2)[:-2]
            headers, payload = data[:header_size].decode().splitlines()[1:-1], data[header_size:].decode()
            self.published.append({"subject": subjects[0], "headers": headers, "payload": payload})
            if subjects[1:]:
                self._send_response(*subjects, payload)

    def _send_response(self, subject, reply_subject, payload):
        response = {"stream": "TIELINE", "seq": 1}
        if subject.startswith("$JS.API.CONSUMER."):
            response = json.loads(payload) | {"name": "gpu", "created": "2026-01-15T12:00:00.000000Z"}
        self.deliver_message(f"{reply_subject.rpartition('.')[0]}.*", reply_subject, json.dumps(response))
