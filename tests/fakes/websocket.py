"""Websockets for fakes, on the port of their `HttpServer`, whose `go_silent`, `hang_up` and `close` apply.

    self.sockets = WebSockets(self.http, self.changed, self.greet, self.hear)

`greet(peer)` sees `peer.request`, and may return a `Response` to refuse the upgrade. `hear(peer, frame)`
gets each frame, as JSON or if binary as bytes. Both run with `changed` held. Pings are answered.
A peer keeps any attribute that you set.
"""

import json
import select
import socket
from collections import deque

from websockets.frames import Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol

from tests.fakes.http import Drop, Request
from tests.fakes.network import DelayQueue


class Peer:
    """One client. Sending never blocks, and is lost without a sign once the connection is gone."""

    def __init__(self, request, network):
        self.request = request
        self.close_code = None  # What the client sent, if it said goodbye.
        self.closing = False
        self._inbox, self._outbox = deque(), deque()
        self._inbound_delay, self._outbound_delay = DelayQueue(network), DelayQueue(network)
        self._bell, self._rung = socket.socketpair()
        self._bell.setblocking(False)

    def send(self, frame):
        """Bytes go as they are, and anything else as JSON."""
        data = frame if isinstance(frame, bytes) else json.dumps(frame).encode()
        self._queue(lambda protocol: protocol.send_text(data))

    def send_binary(self, data):
        self._queue(lambda protocol: protocol.send_binary(data))

    def close(self, code=1000, reason=""):
        self.closing = True
        self._queue(lambda protocol: protocol.send_close(code, reason))

    def _queue(self, step):
        self._outbound_delay.submit(lambda: self._append_and_wake(self._outbox, step))

    def _receive(self, data):
        self._inbound_delay.submit(lambda: self._append_and_wake(self._inbox, data))

    def _append_and_wake(self, queue, item):
        queue.append(item)
        try:
            self._bell.send(b"!")
        except OSError:  # Already ringing, or gone.
            return


class WebSockets:
    def __init__(self, http, changed, greet, hear=lambda peer, frame: None):
        self._http, self._changed, self._greet, self._hear = http, changed, greet, hear
        self._peers = {}
        sockets = self

        class Upgrading(http.RequestHandlerClass):
            def do_GET(self):
                if self.headers.get("Upgrade", "").lower() != "websocket":
                    return super().do_GET()
                sockets._serve(self.connection, Request("GET", self.path, self.headers, b""))
                raise Drop

        http.RequestHandlerClass = Upgrading

    @property
    def connected(self):
        """Each peer that the server believes in, half-open ones included. Oldest first."""
        return [peer for peer in list(self._peers.values()) if not peer.closing]

    @property
    def listening(self):
        """Those that really get what is sent."""
        peers = list(self._peers.items())
        return [peer for wire, peer in peers if wire not in self._http.silenced and not peer.closing]

    def close_all(self, code=1000, reason=""):
        """As a server does when it revokes a credential or restarts."""
        for peer in self.connected:
            peer.close(code, reason)

    def _serve(self, wire, request):
        protocol, peer = ServerProtocol(max_size=None), Peer(request, self._http.network)
        head = [f"GET {request.target} HTTP/1.1", *(": ".join(each) for each in request.headers.items())]
        protocol.receive_data("\r\n".join([*head, "", ""]).encode())
        [handshake] = protocol.events_received()
        try:
            self._http.network.delay_caller()
            with self._changed:
                if refusal := self._greet(peer):
                    protocol.send_response(protocol.reject(refusal.status, json.dumps(refusal.body)))
                else:
                    protocol.send_response(protocol.accept(handshake))
                    self._peers[wire] = peer
                self._changed.notify_all()
            self._http.network.delay_caller()
            while self._flush(wire, protocol, peer) and self._take(wire, protocol, peer):
                pass
        finally:
            with self._changed:
                self._peers.pop(wire, None)
                peer._bell.close()
                peer._rung.close()
                self._changed.notify_all()

    def _flush(self, wire, protocol, peer):
        """Write what is due. False once the connection should end."""
        if wire in self._http.silenced:
            return True
        while peer._outbox and protocol.state is State.OPEN:
            peer._outbox.popleft()(protocol)
        chunks = protocol.data_to_send()
        wire.sendall(b"".join(chunks))
        return b"" not in chunks

    def _take(self, wire, protocol, peer):
        """Wait for the client, or for something to send. False once the client is gone."""
        waiting = select.poll()
        for each in (wire, peer._rung):
            waiting.register(each, select.POLLIN)
        ready = dict(waiting.poll())
        if peer._rung.fileno() in ready:
            peer._rung.recv(4096)
        is_open = True
        if wire.fileno() in ready:
            if not (data := wire.recv(1 << 16)):
                is_open = False
                peer._inbound_delay.wait_until_empty()
            elif wire not in self._http.silenced:
                peer._receive(data)
        while peer._inbox:
            protocol.receive_data(peer._inbox.popleft())
            with self._changed:
                peer.close_code = protocol.close_rcvd and protocol.close_rcvd.code
                for frame in protocol.events_received():
                    if frame.opcode is Opcode.TEXT:
                        self._hear(peer, json.loads(frame.data))
                    elif frame.opcode is Opcode.BINARY:
                        self._hear(peer, bytes(frame.data))
                self._changed.notify_all()
        return is_open
