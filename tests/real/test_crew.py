"""The crew in docs/examples/crew, with real agents and the real Telegram and Slack bridges."""

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.fakes.slack import CHANNEL, FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.real.model import call, say, say_result, script, write
from tests.support.gateway import eventually

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "crew"
PATIENCE = 180
READ_TOOL = {"opencode": "tieline_read", "claude": "read"}  # opencode has a `read` of its own.


def question(telegram, text, *earlier):
    def found():
        asked = [post for post in telegram.posts if post.options and text in post.text]
        return [post for post in asked if not any(post is each for each in earlier)]

    return telegram.wait_for(found, PATIENCE)[-1]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("preset", READ_TOOL)
def test_the_example_crew_finishes_its_work_across_kill_9(preset, gateway, model, agent_env):
    shutil.copytree(EXAMPLE, gateway.home, dirs_exist_ok=True)
    gateway.write("tieline.toml", '[channels.telegram]\npersona = "lead"')
    target = gateway.work / "feature.txt"
    work = script(
        write(target, "built"),
        call("send", address="#status", text="The feature is built."),
        call("send", address="@lead~1", text=script(say("The feature has shipped."))),
        say("Reported."),
    )
    plan = script(
        call("send", address="@developer", text=work),
        call("ask", address="@reviewer", text=script(say("The plan is sound."))),
        say_result(),
    )
    with FakeTelegram() as telegram, FakeSlack() as slack:
        gateway.env = agent_env(preset) | telegram.env() | slack.env() | {"TIELINE_HOME": str(gateway.home)}
        gateway.arguments = ["--agent", preset]
        gateway.start()

        telegram.say(plan)
        telegram.wait_for_post("The plan is sound.", PATIENCE)
        assert model.saw("You are @lead (lead)", "@developer (developer): Writes the code", "is @lead~1.")
        assert model.saw("You are @reviewer", "How to review a plan or a diff.", "A message from @lead~1")
        first = question(telegram, "feature.txt")
        assert "developer" in first.text
        gateway.wait_until_delivered()

        gateway.restart()
        assert not target.exists()
        telegram.click(question(telegram, "was cut short"), "Continue")
        second = question(telegram, "feature.txt", first)
        telegram.click(second, next(label for label in second.options if label.startswith(("Allow", "Yes"))))
        telegram.wait_for_post("The feature has shipped.", PATIENCE)
        assert target.read_text() == "built"

        gateway.run("wait", "@developer")
        gateway.run("wait", "@lead")
        gateway.run("sessions", "capture", "shipped")
        resumed = json.loads(gateway.run("sessions", "resume", "shipped", "--json").stdout)
        assert [each["state"] for each in resumed if each["id"]] == ["restored"] * 3
        assert f"cd {gateway.work} && {preset} --" in gateway.run("sessions").stdout

        digest = gateway.home / "workflows" / "digest" / "WORKFLOW.md"
        soon = datetime.now(ZoneInfo("Europe/Berlin")) + timedelta(seconds=15)
        text = digest.read_text().replace("0 9 * * mon-fri", f"{soon:%S %M %H} * * *")
        task = script(call(READ_TOOL[preset], address="#status", since="24h"), say_result())
        digest.write_text(text.replace("C0123456789", CHANNEL) + task)
        assert gateway.call("workflows_list")().data[0]["state"] == "ready"
        assert slack.wait_for_post("The feature is built.", PATIENCE).place.chat == CHANNEL
        eventually(lambda: gateway.call("workflows_list")().data[0]["last_run"]["state"] == "delivered")

        assert len(slack.posts) == len(telegram.posts_with("The feature has shipped.")) == 1
        gateway.stop()
