import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.fakes.telegram import FakeTelegram
from tests.support.desk import Desk, Dialogue
from tieline.health.files import check_files
from tieline.home import Home
from tieline.store import schema


def doctor(gateway):
    result = gateway.run("doctor", "--json", check=False)
    findings = json.loads(result.stdout)
    assert result.returncode == any(each["level"] == "fail" for each in findings) and not result.stderr
    return "\n".join("{level} {subject}: {text}".format(**each) for each in findings)


def use_puppet(gateway, more=""):
    gateway.write("tieline.toml", f"agent = {json.dumps(gateway.agent_option)}\n{more}")


def test_it_checks_the_agent_and_a_channel_and_consumes_no_message(gateway):
    use_puppet(gateway)
    with FakeTelegram() as telegram:
        gateway.env |= telegram.env()
        telegram.say("waiting")
        report = gateway.run("doctor").stdout
        assert "answered “echo: This is a connection test" in report and "Nothing is broken." in report
        assert f"Connected. The owner is {telegram.owner}." in report
        assert len(telegram.pending) == 1 and not telegram.posts and not gateway.query("SELECT * FROM inbox")

        telegram.revoke()
        report = doctor(gateway)
        assert "fail telegram: failed: Telegram refused" in report and "`tieline setup telegram`" in report


def test_a_message_that_its_bridge_would_not_offer_again_is_stored(gateway):
    gateway.write("tieline.toml", 'agent = "shell"')
    bridge = gateway.add_channel()
    lines = [{"event": "ready"}, {"event": "message", "chat": "42", "sender": "7", "text": "only once"}]
    bridge.greet = lambda: [bridge.write(line) for line in lines]
    doctor(gateway)
    del lines[1]
    gateway.start()
    bridge.expect("echo: only once")


def test_with_a_gateway_it_reports_warnings_and_refuses_the_agents_tools(gateway, chat, agent):
    chat.emit("health", state="running", detail="Refused a mail: no DKIM.")
    agent.holds_all = True
    with ThreadPoolExecutor() as pool:
        report = pool.submit(doctor, gateway)
        turn = agent.held()
        assert turn.request_permission()() == "reject"
        turn.end("OK")
    assert "note chat: Refused a mail: no DKIM." in report.result() and "ok agent" in report.result()
    assert len(chat.launches) == 1 and not chat.posts


def test_each_fault_comes_with_its_fix(gateway, agent):
    guests = '[channels.a]\nguests = "anyone"\n[channels.b]\nwakes = true\nguest_persona = "desk"\n'
    use_puppet(gateway, guests + '[channels.c]\npersona = "nobody"\n')
    gateway.write("personas/desk/PERSONA.md", "Be brief.\n")
    gateway.write("personas/lost/PERSONA.md", "---\ncwd: /no/such/folder\n---\n")
    gateway.write("channels/torn/channel.json", "{")
    gateway.write("channels/dies/channel.json", '{"command": ["sh", "-c", "echo oops >&2"], "owner": 1}')
    gateway.write(".env", "TELEGRAM_BOT_TOKEN=1:abcdefgh\n")
    refusal = {"error": {"code": -32000, "message": "Authentication required"}}
    agent.respond = lambda line: refusal if line["method"] == "session/new" else None
    report = doctor(gateway)
    for expected in (
        "is not logged in",
        "fail @lost: Its folder /no/such/folder does not exist",
        "channel.json is not valid JSON",
        "fail dies: crashed:",
        "oops",
        "fail telegram: missing_env: Set TELEGRAM_OWNER_ID.\nRun `tieline setup telegram`.",
        "fail [channels.a]: Guests and alerts are ignored until it has a `guest_persona`",
        "fail [channels.b]: The persona desk serves guests, so it needs a `cwd` of its own.",
        "fail [channels.c]: There is no persona",
    ):
        assert expected in report
    assert "send your message again" not in report


def test_no_agent_is_a_failure(gateway):
    gateway.env["PATH"] = str(gateway.work)
    assert "fail agent: No coding agent is ready. Install" in doctor(gateway)


@pytest.mark.parametrize(
    ("name", "text", "level", "expected"),
    [
        ("tieline.toml", 'aproovals = "ask"', "fail", "Did you mean `approvals`?"),
        ("tieline.toml", 'agent = "clade"', "fail", "Did you mean `claude`?"),
        ("tieline.toml", "[channels.slak]", "note", "Did you mean `slack`?"),
        ("tieline.toml", 'publish = ["slack"]', "note", "is not an address"),
        (".env", "A=1\nsecret-without-a-name", "fail", "line 2 is not NAME=value"),
        (".env", "TELEGRAM_BOT_TOKN=1", "note", "Did you mean `TELEGRAM_BOT_TOKEN`?"),
        (".env", "HOME=/elsewhere", "note", "The exported HOME differs"),
        ("state.db", "not a database, but long enough to be read as one", "fail", "Restore it from a backup"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, name, text, level, expected):
    (tmp_path / name).touch(0o600)
    (tmp_path / name).write_text(text)
    [finding] = [each for each in check_files(Home(tmp_path)) if each.level != "ok"]
    assert (finding.level, finding.subject) == (level, name) and expected in finding.text


def test_open_permissions_and_a_damaged_page_are_found(tmp_path):
    home = Home(tmp_path)
    home.env.write_text("ANTHROPIC_API_KEY=1\n")
    home.env.chmod(0o644)
    home.root.chmod(0o755)
    schema.open_to_write(home.state).close()
    with home.state.open("r+b") as file:
        file.seek(4096 * 3)
        file.write(b"\xff" * 4096)
    with closing(sqlite3.connect(home.state)) as connection:
        assert connection.execute("SELECT count(*) FROM sqlite_master").fetchone()  # It still opens.
    found = [(each.level, each.subject) for each in check_files(home) if each.level != "ok"]
    assert found == [("note", "home"), ("note", ".env"), ("fail", "state.db")]


def test_in_a_narrow_window_lines_break_between_words_and_commands_stay_whole(gateway):
    gateway.write("tieline.toml", 'agent = "shell"')
    with closing(Desk(gateway)) as desk:
        window = Dialogue(desk, "doctor", columns=44)
        assert window.exit_status() == 0
    assert "! channels      None is set up. Run\n                `tieline setup`.\n" in window.text


def test_a_folder_that_holds_the_home_is_noted(gateway):
    gateway.write("tieline.toml", 'agent = "shell"\ncwd = ".."\n')
    assert f"note folder: The agent's folder {gateway.home.parent} holds tieline's home" in doctor(gateway)


def test_it_names_each_workflow_that_cannot_run(gateway):
    use_puppet(gateway)
    gateway.write("personas/operator/PERSONA.md", "---\nagent: shell\n---\nRun it.")
    gateway.write("workflows/backup/WORKFLOW.md", "---\npersona: operator\n---\nmake backup")
    gateway.write("workflows/triage/WORKFLOW.md", "---\ncron: often\n---\nTriage.")
    gateway.write("workflows/valid/WORKFLOW.md", "Summarize.")
    report = doctor(gateway)
    assert "fail workflow backup" in report
    assert "fail workflow triage" in report
    assert "workflow valid" not in report
