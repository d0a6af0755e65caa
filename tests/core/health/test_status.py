import json

from tests.support.gateway import eventually


def status(gateway):
    return gateway.call("status")()


def test_a_healthy_gateway_shows_its_channels_turns_and_queues(gateway, chat, agent):
    chat.say("hold on")
    agent.held()
    chat.say("next")
    data = json.loads(gateway.run("status", "--json").stdout)
    [channel], [turn] = data["channels"], data["turns"]
    assert (channel["name"], channel["state"]) == ("chat", "running") and channel["last_contact"]
    assert (turn["in"], turn["persona"], turn["asking"]) == ("chat:42", "main", False)
    assert data["queues"] == [{"in": "chat:42", "waiting": 1}] and data["problems"] == []
    assert status(gateway).text.endswith("All is well.")

    gateway.kill()
    result = gateway.run("status", check=False)
    assert result.returncode == 1 and "No gateway is running" in result.stdout
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["chat", "stopped", "-"] in rows and ["chat:42", "2"] in rows


def test_a_channel_that_has_gone_deaf_fails_the_check_until_it_is_back(gateway, chat):
    chat.emit("health", state="reconnecting", detail="no route")
    result = gateway.run("status", check=False)
    assert result.returncode == 1 and "no route" in result.stdout and "Not working: chat" in result.stdout
    chat.emit("health", state="running")
    assert status(gateway).ok


def test_a_stuck_delivery_fails_the_check_until_it_is_settled(gateway, chat):
    refusal = {"ok": False, "kind": "refused", "error": "chat not found"}
    chat.respond = lambda op: refusal if op.get("text", "").startswith("echo") else None
    chat.say("hi")
    [stuck] = eventually(lambda: status(gateway).data["stuck"])
    assert (stuck["to"], stuck["state"], stuck["error"]) == ("chat:42", "failed", "chat not found")
    assert not status(gateway).ok
    gateway.call("outbox_resolve", id=stuck["id"], verdict="drop")()
    assert status(gateway).ok


def test_an_agent_that_could_not_start_is_said_at_once_and_fails_the_check(gateway):
    gateway.write("tieline.toml", 'agent = "acp:no-such-agent"\ncwd = "/no/such/folder"\n')
    gateway.arguments = []
    gateway.start()
    result = gateway.run("status", check=False)
    assert result.returncode == 1
    for fault in ("folder /no/such/folder does not exist", "`no-such-agent` is not installed"):
        assert fault in result.stdout
        eventually(lambda fault=fault: fault in gateway.output)
