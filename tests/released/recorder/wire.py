"""Connects two released gateways through a channel, and records one message of each shape."""

from tests.released import remotes
from tests.released.recorder.dump import format_json
from tests.released.remotes import wait_for_message
from tests.released.snapshot import START_TIME, call_verb, send_mention, wait_for_turn
from tests.support.gateway import Gateway


def forward_messages(source, destination, sender):
    def forward_op(op):
        if op["op"] == "send":
            event = {"event": "message", "chat": sender, "sender": sender, "text": op["text"]}
            destination.bridges["wire"].write(event)

    source.bridges["wire"].respond = forward_op


def record_calls(client, server):
    messages = {}

    def save_exchange(name, **fields):
        messages[name] = wait_for_message(client, **fields)
        messages[f"{name}_answer"] = wait_for_message(server, reply_to=messages[name]["id"])

    call_verb(client, "projects")
    save_exchange("hello", kind="hello")
    call_verb(client, "ask", address="@gpu/main", text="A script's task")
    save_exchange("script_task", text="A script's task")
    assert not client.call("ask", address="@gpu/absent", text="A refused task")().ok
    save_exchange("refused_task", text="A refused task")
    client.bridges["chat"].say("Delegate: hold on")
    turn = wait_for_turn(client.agent, "Delegate")
    call_verb(client, "ask", turn, address="@gpu/main", text="An agent's task")
    save_exchange("agent_task", text="An agent's task")
    call_verb(client, "send", turn, address="#gpu/jobs", text="A reply", thread=1, tags="urgent")
    messages["post"] = wait_for_message(client, kind="post")
    call_verb(client, "read", address="#gpu/jobs", since="1h", thread=1, limit=1)
    save_exchange("read_room", address="#jobs")
    call_verb(client, "read", address="@gpu/main")
    save_exchange("read_persona", address="@main")
    return messages


def record_bound_chat(client, server):
    chat = client.bridges["chat"]
    context = [{"sender": "Sam", "text": "A quoted line"}]
    send_mention(chat, "bound", "Build it: hold on", context=context, hops=2, sent_at=START_TIME)
    turn = wait_for_turn(server.agent, "Build it")
    status = wait_for_message(server, op="send", status=True)
    turn.end("Built.")
    chat.expect("Built.")
    messages = {"typed": wait_for_message(client, kind="typed"), "status": status}
    messages |= {"turn": wait_for_message(server, op="turn"), "send": wait_for_message(server, text="Built.")}
    messages["delete"] = wait_for_message(server, op="delete")

    send_mention(chat, "bound", "Install it: hold on")
    turn = wait_for_turn(server.agent, "Install it")
    get_outcome = turn.request_permission("make install")
    question = chat.expect("make install")
    client.wait_until_delivered()
    chat.click(question, "Allow", group=True)
    assert get_outcome() == "allow"
    messages["ask"] = wait_for_message(server, op="ask")
    messages["click"] = wait_for_message(client, text=messages["ask"]["options"][0]["value"])
    messages["edit"] = wait_for_message(server, op="edit", msg_id=messages["ask"]["id"])
    call_verb(server, "send", turn, address="here", file=str(server.work / "result.txt"))
    messages["send_file"] = wait_for_message(server, op="send_file")
    return messages


def record_wire(root, output_path):
    with Gateway(root / "laptop") as client, Gateway(root / "gpu") as server:
        forward_messages(remotes.start_client(client), remotes.start_server(server), "laptop")
        forward_messages(server, client, "gpu")
        messages = record_calls(client, server) | record_bound_chat(client, server)
    (peer_home := root / "peer").mkdir()
    with Gateway(root / "local") as gateway:
        frames = remotes.mirror_socket_frames(gateway, peer_home)
    output_path.write_text(format_json({"messages": messages, "socket_frames": frames}))
