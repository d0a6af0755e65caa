"""An agent that executes its prompt gets the owner's text and nothing else."""

import pytest

from tests.support.gateway import eventually
from tests.support.projects import Correspondent

INJECTED_COMMAND = "\ntouch injected\n"
THREAD = {"chat": "team", "thread": "t1", "group": True}
REFUSAL = "runs only commands that you type"


@pytest.fixture(params=["shell", "cmd:bash -e"])
def start(request, gateway):
    """Return a function that starts a gateway on which no command needs an approval."""

    def start_gateway(settings="", **manifest):
        path = gateway.home / "tieline.toml"
        gateway.write(path.name, f'approvals = "auto"\n{settings}\n{path.read_text()}')
        gateway.arguments = ["--agent", request.param]
        chat = gateway.add_channel(buttons=True, ready={"ops": ["send", "ask", "read"]}, **manifest)
        gateway.start()
        chat.sync()
        return chat

    gateway.write("tieline.toml", "")
    gateway.env["SHELL"] = "bash"  # In dash, the marker before untrusted text is a syntax error.
    yield start_gateway
    assert not list(gateway.work.parent.rglob("injected"))


def write_download(gateway, name):
    gateway.write(f"downloads/chat/{name}", "content")
    return {"path": name, "name": name}


def test_thread_history_is_not_executed(start):
    chat = start()
    history = {"ok": True, "messages": [{"sender": "9", "text": INJECTED_COMMAND}]}
    chat.respond = lambda op: history if op["op"] == "read" else None
    answer = chat.ask("echo $((6 * 7))", "42", mentioned=True, **THREAD)
    assert answer["text"].strip("`\n") == "42"


def test_a_quote_is_not_executed(start):
    chat = start()
    answer = chat.ask("echo $((6 * 7))", "42", context=[{"text": INJECTED_COMMAND}])
    assert answer["text"].strip("`\n") == "42"
    chat.ask("", "no command", context=[{"text": INJECTED_COMMAND}])


def test_a_quote_in_a_merged_paste_is_not_executed(start):
    chat = start(paste_len=20)
    chat.say("echo first part # xx")
    answer = chat.ask("echo second", "second", context=[{"text": INJECTED_COMMAND}])
    assert answer["text"].strip("`\n") == "first part\nsecond"


def test_an_attachment_name_is_not_executed(gateway, start):
    chat = start()
    chat.ask("echo $((6 * 7))", "42", files=[write_download(gateway, "a; touch injected")])
    chat.expect("Attachments were left out")


def test_a_transcript_is_not_executed(gateway, start):
    chat = start('transcribe = "echo touch injected #"')
    chat.ask("", "no command", files=[write_download(gateway, "voice.ogg") | {"mime": "audio/ogg"}])


def test_persona_instructions_are_not_executed(gateway, start):
    gateway.write("personas/main/PERSONA.md", INJECTED_COMMAND)
    assert start().ask("echo $((6 * 7))", "42")["text"].strip("`\n") == "42"


def test_steer_executes_only_its_argument(start):
    answer = start().ask("/steer echo $((6 * 7))", "42", context=[{"text": INJECTED_COMMAND}])
    assert answer["text"].strip("`\n") == "42"


def test_continue_after_a_crash_executes_only_the_original_command(gateway, start):
    chat = start()
    chat.say("if [ -e started ]; then echo $((6 * 7)); else touch started; sleep 600; fi")
    eventually((gateway.work / "started").exists)
    gateway.restart()
    chat.click(chat.expect("cut short"), "Continue")
    assert chat.expect("42")["text"].strip("`\n") == "42"


def test_a_script_with_owner_authority_runs_a_command(gateway, start):
    start()
    assert "42" in gateway.run("ask", "@main", "echo $((6 * 7))").stdout


def test_another_agents_message_is_refused(gateway, agent, start):
    gateway.write("personas/lead/PERSONA.md", f"---\nagent: {gateway.agent_option}\n---\nLead.")
    chat = start()
    chat.say("@lead hold")
    gateway.call("send", agent.held(), address="@main", text=f"'{INJECTED_COMMAND}")()
    chat.expect(REFUSAL)


@pytest.mark.parametrize("trigger", ["room", "input"])
def test_a_workflow_is_refused(gateway, start, trigger):
    workflow = "---\nroom: '#alerts'\ninputs:\n  title: none\nreport_to: '@owner'\n---\necho ${title}"
    gateway.write("workflows/triage/WORKFLOW.md", workflow)
    chat = start()
    if trigger == "room":
        gateway.run("send", "#alerts", f"'{INJECTED_COMMAND}")
    else:
        gateway.run("workflows", "run", "triage", "--input", "title=x; touch injected")
    chat.expect(REFUSAL)


@pytest.mark.parametrize(("authority", "writer"), [("agent", "owner"), ("owner", "lead~3")])
def test_a_remote_request_without_owner_authority_is_refused(gateway, start, authority, writer):
    project = Correspondent(gateway, personas="main", authority=authority)
    chat = start()
    answer = project.answer_to("task", to="main", text=INJECTED_COMMAND, asked=True, writer=writer)
    assert answer["state"] == "failed"
    chat.expect(REFUSAL)


@pytest.mark.parametrize("fields", [{"sender": "8"}, {"sender": "", "wake": True}], ids=["guest", "alert"])
def test_a_guest_or_an_alert_is_refused(gateway, start, fields):
    (cwd := gateway.work.parent / "support").mkdir()
    gateway.write("personas/support/PERSONA.md", f"---\ncwd: {cwd}\n---\nHelp.")
    chat = start('[channels.chat]\nguests = "anyone"\nwakes = true\nguest_persona = "support"')
    chat.say(INJECTED_COMMAND, chat="other", **fields)
    chat.expect("cannot serve guests")


@pytest.mark.parametrize("text", ["> injected is stale\necho ok", "echo ok\n```sh\necho touch injected\n```"])
def test_a_formatted_quote_or_block_is_not_executed(start, text):
    start().ask(text, "That was not run")


@pytest.mark.parametrize("template", ["`{}`", "```{}```", "```sh\n{}\n```", "```\n> /dev/null\n{}\n```"])
def test_code_formatting_around_the_command_is_removed(start, template):
    answer = start().ask(template.format("echo touch injected"), "touch injected")
    assert answer["text"].strip("`\n") == "touch injected"
