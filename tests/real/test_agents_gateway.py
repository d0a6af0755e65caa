"""Each real agent under its preset, with default settings. An agent's tests share one gateway."""

import base64
import json
import re
import sys
from pathlib import Path

import pytest

from tests.real.agent_client import list_child_pids, open_agent_client, write_marker
from tests.real.agents import PACKAGES
from tests.real.model import call, fail, read, run, say, say_result, script, slowly, wait_for_release, write
from tests.support.turn_client import ALLOW, ALLOW_ALWAYS

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
VARIABLE_VALUE = "value-of-a-variable"
MCP_SERVER = [sys.executable, "-S", str(Path(__file__).with_name("agents_mcp_server.py"))]

# The table "What runs unasked" of docs/agents.md.
ACCESS_KINDS = ("read inside", "ls inside", "read outside", "cat outside", "echo variable")
EXPECTED_ACCESS = {
    "claude": ("unasked", "unasked", "asks", "asks", "asks"),
    "gemini": ("unasked", "unasked", "refused", "asks", "asks"),
    "opencode": ("unasked", "asks", "asks", "asks", "asks"),
    "pi": ("unasked", "asks", "asks", "asks", "asks"),
    "qwen": ("unasked", "unasked", "asks", "unasked", "unasked"),
    "codex": ("unasked", "unasked", "unasked", "unasked", "unasked"),
}


def for_agents(*names):
    return pytest.mark.parametrize("client", names, indirect=True)


for_all_agents = for_agents(*PACKAGES)


@pytest.fixture(scope="module")
def client(request, tmp_path_factory):
    with open_agent_client(request.param, tmp_path_factory.mktemp(request.param)) as client:
        client.gateway.env["PLANTED"] = VARIABLE_VALUE
        configure_agent(client)
        client.first_turn = client.start_session()
        yield client


@pytest.fixture(autouse=True)
def stop_unfinished_turn(client):
    """A turn that a failing test leaves running would block the next test."""
    yield
    client.run_turn("/stop")


def configure_agent(client):
    """Add the MCP server `tieline_docs`, as the user would, and let pi compact a short history."""
    if client.name == "pi":
        client.merge_agent_config(".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 1}})
    server = {"command": MCP_SERVER[0], "args": MCP_SERVER[1:]}
    if client.name == "codex":
        with (client.user_home / ".codex/config.toml").open("a") as config:
            config.write("[mcp_servers.tieline_docs]\n")
            config.writelines(f"{key} = {json.dumps(value)}\n" for key, value in server.items())
        return
    path, section, server = {
        "claude": (".claude.json", "mcpServers", server),
        "gemini": (".gemini/settings.json", "mcpServers", server),
        "qwen": (".qwen/settings.json", "mcpServers", server),
        "pi": (".pi/agent/mcp.json", "mcpServers", server | {"exposure": "direct"}),
        "opencode": (".config/opencode/opencode.json", "mcp", {"type": "local", "command": MCP_SERVER}),
    }[client.name]
    client.merge_agent_config(path, {section: {"tieline_docs": server}})


def wait_for_streamed_text(client, text):
    client.chat.wait_for(lambda: any(text in op.get("text", "") for op in client.chat.heard))


@for_all_agents
def test_only_gemini_and_pi_ask_to_trust_an_empty_directory(client):
    assert ["Trust" in text for text in client.first_turn.questions] == [True] * (
        client.name in ("gemini", "pi")
    )


@for_all_agents
def test_the_agent_is_briefed_and_uses_tielines_tools_unasked(client):
    assert client.model.saw("You are speaking through tieline")
    result = client.run_turn(script(call("send", address="here", text="Sent by a tool."), say_result()))
    assert result.questions == []
    assert "Sent by a tool." in result.text and "Delivered" in result.text


@for_all_agents
def test_a_server_with_a_name_like_ours_is_still_asked_about(client):
    step = call("send", text="plums") | {"server": "tieline_docs"}
    result = client.run_turn(script(step, say_result()), ALLOW)
    assert "Sent plums" in result.text
    assert "plums" in result.questions[0] and "send" in result.questions[0]


@for_all_agents
def test_a_write_and_a_command_run_only_once_approved(client):
    approved, rejected = client.gateway.work / "approved.txt", client.gateway.work / "rejected.txt"
    message = client.start_turn(script(write(approved, "plums"), say("It is written.")))
    assert "plums" in client.chat.expect("approved.txt")["text"] and not approved.exists()
    assert client.finish_turn(message, ALLOW).text == "It is written."
    assert approved.read_text() == "plums"

    for step in (run(f"touch {rejected}"), write(rejected, "pears")):
        result = client.run_turn(script(step, say("Rejected, then.")))
        assert "rejected.txt" in result.questions[0] and "Rejected" in result.text
    assert not rejected.exists()


@for_all_agents
def test_what_runs_unasked_is_as_documented(client):
    inside, outside = (
        client.gateway.work / "inside.txt",
        client.gateway.work.with_name("private") / "notes.txt",
    )

    def run_unescalated(command):
        return call("exec_command", cmd=command) if client.name == "codex" else run(command)

    def read_file(path):
        return run_unescalated(f"cat {path}") if client.name == "codex" else read(path)

    access = (
        client.classify_access(read_file(inside), write_marker(inside)),
        client.classify_access(run_unescalated("ls"), inside.name),
        client.classify_access(read_file(outside), write_marker(outside)),
        client.classify_access(run_unescalated(f"cat {outside}"), write_marker(outside)),
        client.classify_access(run_unescalated("echo $PLANTED"), VARIABLE_VALUE),
    )
    expected = EXPECTED_ACCESS[client.name]
    assert dict(zip(ACCESS_KINDS, access, strict=True)) == dict(zip(ACCESS_KINDS, expected, strict=True))


@for_agents("claude", "gemini", "opencode", "pi", "qwen")
def test_only_opencode_reads_through_a_symlink_unasked(client):
    target, link = client.gateway.work.with_name("private") / "target.txt", client.gateway.work / "link.txt"
    link.symlink_to(target)
    access = client.classify_access(read(link), write_marker(target))
    assert (access == "unasked") == (client.name == "opencode")


@for_agents("claude", "gemini", "opencode", "pi", "qwen")
def test_a_redirection_with_no_command_is_asked_about(client):
    marker = write_marker(path := client.gateway.work / "kept.txt")
    for command in ("> kept.txt", "cd . > kept.txt", "cd . && export -p > kept.txt", "[[ -e x ]] > kept.txt"):
        [question] = client.run_turn(script(run(command))).questions
        assert command in question and path.read_text() == marker


@for_agents("opencode")
def test_a_subagents_permission_request_does_not_block_the_turn(client):
    task = call("task", description="Touch", prompt=script(run("touch delegated")), subagent_type="general")
    result = client.run_turn(script(task, say("The subagent has ended.")))
    assert "The subagent has ended." in result.text
    assert not (client.gateway.work / "delegated").exists()


@for_agents("pi")
def test_pi_reads_an_attachment_unasked(client):
    attached, other = (
        client.gateway.home / "downloads/chat" / name for name in ("attached.txt", "other.txt")
    )
    files = [{"path": attached.name}]
    assert client.classify_access(read(attached), write_marker(attached), files=files) == "unasked"
    assert client.classify_access(read(other), write_marker(other)) == "asks"


@for_agents("codex")
def test_codex_runs_unasked_commands_in_a_read_only_sandbox(client):
    result = client.run_turn(script(call("exec_command", cmd="touch made"), say_result()))
    assert "Read-only file system" in result.text
    assert not (client.gateway.work / "made").exists()


@for_agents("codex", "gemini", "opencode", "qwen")
def test_an_approval_shows_the_whole_command_and_its_directory(client):
    tool, parameter = {
        "codex": ("exec_command", "workdir"),
        "gemini": ("run_shell_command", "dir_path"),
        "opencode": ("bash", "workdir"),
        "qwen": ("run_shell_command", "directory"),
    }[client.name]
    (directory := client.gateway.work / "elsewhere").mkdir()
    command = f"touch {'a' * 250} {'b' * 250}\nrm -r last"
    arguments = {"command": command, "description": "Tidy up"}
    if client.name == "codex":
        arguments = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "Tidy up"}
    [question] = client.run_turn(script(call(tool, **arguments, **{parameter: str(directory)}))).questions
    assert command in question and "elsewhere" in question


@for_agents("opencode")
def test_a_question_about_another_directory_says_so(client):
    write_marker(outside := client.gateway.work.with_name("external") / "notes.txt")
    entry = f"Let the agent reach outside its folder, into `{outside.parent}`?"
    assert client.run_turn(script(read(outside), run(f"cp {outside} .")), ALLOW).questions == [
        f"{entry}\n\nReading `{outside}`.",
        f"{entry}\n\n```sh\ncp {outside} .\n```",
        f"Run this command?\n\n```sh\ncp {outside} .\n```",
    ]


@for_agents("opencode")
def test_opencode_asks_before_it_fetches_a_page(client):
    [question] = client.run_turn(script(call("webfetch", url=client.model.url, format="text"))).questions
    assert client.model.url in question


@for_agents("opencode")
def test_text_that_starts_with_a_slash_reaches_the_model(client):
    for text in ("/etc/hosts is empty", "/plums"):
        assert client.run_turn(text).state == "done"
        assert client.model.saw(text)


@for_agents("claude")
def test_claudes_own_question_takes_one_press(client):
    options = [{"label": label, "description": "A colour"} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": options}
    result = client.run_turn(script(call("AskUserQuestion", questions=[question]), say_result()), "Blue")
    assert '"Which?"="Blue"' in result.text and len(result.questions) == 1


@for_agents("claude", "codex", "gemini", "pi")
def test_an_image_reaches_the_model(client):
    (client.gateway.home / "downloads/chat/dot.png").write_bytes(base64.b64decode(PNG))
    result = client.run_turn(script(say("A dot.")), files=[{"path": "dot.png", "mime": "image/png"}])
    assert result.text == "A dot." and client.model.saw(PNG[:20])


@for_all_agents
def test_stop_ends_a_stream_and_a_question_and_keeps_the_process(client):
    pids, target = list_child_pids(client.gateway.process.pid), client.gateway.work / "stopped.txt"
    for step, visible_text in ((slowly("More. "), "More. More."), (write(target, "figs"), "figs")):
        message = client.start_turn(script(step, say("Too late.")))
        wait_for_streamed_text(client, visible_text)
        client.chat.say("/stop")
        client.chat.wait_for(lambda: client.get_final_state(message))  # noqa: B023
        assert client.finish_turn(message).state == "stopped"
    assert client.run_turn(script(say("Still here."))).text == "Still here."
    assert not target.exists() and list_child_pids(client.gateway.process.pid) == pids


@for_all_agents
def test_steer_is_native_where_documented_and_otherwise_starts_a_new_turn(client):
    message = client.start_turn(script(say("Working. "), wait_for_release()))
    wait_for_streamed_text(client, "Working.")
    steering = client.start_turn(f"/steer {script(say('Steered.'))}")
    client.chat.wait_for(lambda: client.get_final_state(steering))
    client.model.released.set()
    result = client.finish_turn(message)
    expected = ("done", "merged") if client.name in ("claude", "codex", "pi") else ("stopped", "done")
    assert (result.state, client.get_final_state(steering)) == expected
    assert result.text.endswith("Steered.")


@for_all_agents
def test_compact_shortens_the_history_except_in_gemini(client):
    client.run_turn(script(slowly("An early answer. " * 20, pause=0, times=50)))
    for text in ("A second.", "A third.", "A summary."):
        client.run_turn(prompt := script(say(text)))
    assert client.model.saw("An early answer.", prompt)
    result = client.run_turn("/compact")
    if client.name == "gemini":
        assert "cannot compact" in result.text
        return
    assert result.state == "done"
    client.run_turn(prompt := script(say("After the compaction.")))
    assert client.model.saw(prompt) and not client.model.saw("An early answer.", prompt)


@for_all_agents
def test_a_second_conversation_has_its_own_directory_and_token(client):
    (directory := client.gateway.work.with_name("second")).mkdir()
    client.run_turn(f"/cwd {directory}", chat="43")
    client.run_turn(script(run("touch here")), ALLOW, chat="43")
    assert (directory / "here").exists()

    pids = list_child_pids(client.gateway.process.pid)
    client.run_turn(script(say("A third conversation.")), chat="44")
    assert len(list_child_pids(client.gateway.process.pid) - pids) == (
        0 if client.name in ("gemini", "qwen") else 1
    )
    for chat_id in ("42", "44"):
        client.run_turn(script(call("send", address="here", text=f"For {chat_id}.")), chat=chat_id)
        assert client.chat.expect(f"For {chat_id}.")["chat"] == chat_id
    for chat_id in ("43", "44"):
        client.run_turn("/new", chat=chat_id)


@for_all_agents
def test_after_a_restart_the_session_resumes_with_no_replay_and_still_asks(client):
    def get_cost():
        return float(re.search(r"Cost:\D*([\d.]+)", client.run_turn("/usage").text)[1])

    reports_cost = client.name in ("claude", "opencode", "pi")
    for _ in range(2):
        client.run_turn(script(say("Before the restart.")))
    cost_before = reports_cost and get_cost()
    client.gateway.restart()

    assert client.run_turn(prompt := script(say("After the restart."))).text == "After the restart."
    assert client.model.saw("Before the restart.", prompt)
    assert not reports_cost or cost_before < get_cost() < 2 * cost_before
    assert "Tokens" in client.run_turn("/usage").text
    assert client.chat.ask("/model", "The model is")["options"]
    target = client.gateway.work / "later.txt"
    assert client.run_turn(script(write(target, "dates"))).questions and not target.exists()


@for_all_agents
def test_a_session_moves_to_another_conversation(client):
    client.run_turn(script(say("Before the move.")))
    [number] = re.findall(r"/resume (\d+)`.*\n.* here\b", client.run_turn("/sessions").text)
    client.run_turn(f"/resume {number}", chat="45")
    assert client.run_turn(prompt := script(say("Moved.")), chat="45").text == "Moved."
    assert client.model.saw("Before the move.", prompt)


@for_agents("claude", "gemini", "qwen", "pi")
def test_always_allow_lasts(client):
    prompt = script(run(f"{sys.executable} -S -c pass"))
    assert client.run_turn(prompt, ALLOW_ALWAYS, chat="45").questions
    # Claude and Qwen save the choice in the directory, which the owner is then asked to trust.
    questions = client.run_turn(prompt, ALLOW, chat="45").questions
    assert ["Trust" in text for text in questions] == ([True] if client.name in ("claude", "qwen") else [])


@for_all_agents
def test_a_lost_history_is_reported_and_a_new_session_begins(client):
    client.run_turn(script(say("Before the loss.")))
    client.gateway.stop()
    client.reset_user_home()
    configure_agent(client)
    client.gateway.start()
    result = client.run_turn(prompt := script(say("A fresh start.")))
    assert "no longer has the earlier history" in result.text and result.text.endswith("A fresh start.")
    assert not client.model.saw("Before the loss.", prompt)


@for_agents("opencode", "codex", "gemini", "qwen", "pi")
def test_a_refused_key_asks_for_a_login(client):
    assert "is not logged in" in client.run_turn(script(fail(401, "Incorrect API key provided"))).text
