"""The two homes of the wire recording. `laptop` calls `gpu`, which grants it the owner's authority."""

import json
import socket
from contextlib import ExitStack

from tests.released.snapshot import START_TIME, set_time
from tests.support.projects import table
from tests.support.puppets import PATIENCE

GRANT = {"authority": "owner", "personas": ["main"], "rooms": ["#jobs"], "read": ["#jobs", "@main"]}


def start_client(gateway):
    gateway.add_channel("wire")
    gateway.add_channel("chat", ready={"ops": ["turn"]}, buttons=True, can_edit=True)
    settings = '[channels.chat]\nchats = { bound = "gpu/main" }\n'
    gateway.write("tieline.toml", settings + table("gpu", "wire:gpu"))
    set_time(gateway, START_TIME)
    return gateway.start()


def start_server(gateway):
    gateway.add_channel("wire")
    gateway.write("tieline.toml", table("laptop", "wire:laptop", **GRANT))
    (gateway.work / "result.txt").write_text("A result.\n")
    set_time(gateway, START_TIME)
    gateway.start()
    assert gateway.call("send", address="#jobs", text="The first post")().ok
    return gateway


def wait_for_message(gateway, **fields):
    """The first message with these fields that `gateway` has sent to the other home."""
    wire = gateway.bridges["wire"]

    def find_messages():
        messages = (json.loads(op["text"]) for op in wire.ops("send"))
        return [message for message in messages if fields.items() <= message.items()]

    return wire.wait_for(find_messages)[0]


def mirror_socket_frames(gateway, peer_home):
    """Play a home on this machine by sending each of the gateway's frames back to it. Returns the frames."""
    (peer_home / "state.db").touch()
    gateway.write("tieline.toml", table("gpu", peer_home, **GRANT))
    with ExitStack() as stack:

        def open_stream(connection):
            stack.enter_context(connection).settimeout(PATIENCE)
            return stack.enter_context(connection.makefile("rw", buffering=1))

        def write_frame(stream, frame):
            print(json.dumps(frame), file=stream, flush=True)

        listener = stack.enter_context(
            socket.create_server(str(peer_home / "gateway.sock"), family=socket.AF_UNIX)
        )
        listener.settimeout(PATIENCE)
        gateway.start()
        assert gateway.call("send", address="@gpu/main", text="Over the socket")().ok
        outgoing = open_stream(listener.accept()[0])
        handshake = json.dumps(json.loads(outgoing.readline())).replace(str(gateway.home), "{{home}}")
        connection = socket.socket(socket.AF_UNIX)
        incoming = open_stream(connection)
        connection.connect(str(gateway.home / "gateway.sock"))
        write_frame(incoming, json.loads(handshake.replace("{{home}}", str(peer_home))))
        write_frame(outgoing, handshake_response := json.loads(incoming.readline()))
        write_frame(incoming, request := json.loads(outgoing.readline()))
        write_frame(outgoing, response := json.loads(incoming.readline()))
        answer = json.loads(outgoing.readline())
    return {
        "handshake": json.loads(handshake),
        "handshake_response": handshake_response,
        "request": request,
        "response": response,
        "answer": answer,
    }
