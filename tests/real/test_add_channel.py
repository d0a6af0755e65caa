"""Real opencode adds a channel to the gateway that it is running in."""

import json

from tests.fakes.telegram import FakeTelegram
from tests.real.model import call, say, say_result, script, write
from tests.support.gateway import eventually
from tieline.channels.scaffold import TEMPLATE


def test_an_agent_writes_a_channel_the_owner_approves_it_and_chats_through_it(gateway, model, agent_env):
    folder, data = gateway.home / "channels/pager", gateway.home / "data/pager"
    manifest = {"command": ["python3", "bridge.py"], "requires_env": ["PAGER_TOKEN"], "owner": "me"}
    gateway.write("tieline.toml", 'approvals = "auto"')
    gateway.write(".env", "PAGER_TOKEN=pager-secret-value")
    with FakeTelegram() as telegram:
        gateway.env = agent_env("opencode") | telegram.env() | {"TIELINE_HOME": str(gateway.home)}
        gateway.arguments = ["--agent", "opencode"]
        gateway.start()
        bridge = (TEMPLATE / "bridge.py").read_text()
        telegram.say(
            script(
                call("channels_guide"),
                write(folder / "channel.json", json.dumps(manifest)),
                write(folder / "bridge.py", bridge),
                call("channels_check", name="pager"),
                say_result(),
            )
        )

        (question,) = telegram.wait_for(lambda: [post for post in telegram.posts if post.options], 180)
        assert "python3 bridge.py" in question.text and "PAGER_TOKEN" in question.text
        assert model.saw("Add a channel to tieline")
        assert not data.exists()

        telegram.click(question, "Approve")
        telegram.wait_for_post("pager passes.", 180)
        telegram.wait_for_post("The channel pager is running.")
        assert len(telegram.posts_with("while an agent was at work")) == 1

        with (data / "in.txt").open("a") as file:
            print(script(say("Hello from the pager.")), file=file)
        answers = data / "out.txt"
        eventually(lambda: answers.exists() and "Hello from the pager." in answers.read_text(), 180)
        assert not model.saw("pager-secret-value") and not telegram.posts_with("pager-secret-value")
        gateway.stop()
