import json
import re


def states(gateway):
    return {each["name"]: each["state"] for each in gateway.call("personas_list")().data}


def test_a_user_with_no_crew_pays_nothing(gateway, agent):
    gateway.env["PYTHONPROFILEIMPORTTIME"] = "1"
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    assert not [
        tool for tool in gateway.call("hello", turn)().data if tool.startswith(("persona", "workflow"))
    ]
    turn.tool("ls")
    turn.end("Done.")
    chat.expect("Done.")
    assert agent.prompts == ["hold on"] and not gateway.query("SELECT * FROM posts")
    assert not (gateway.home / "workspaces").exists()
    assert "tieline.crew.crew" in gateway.output
    assert not re.search(r" yaml|cronsim|crew\.(library|roster)", gateway.output)


def test_init_list_and_run_need_no_gateway(gateway):
    gateway.write("tieline.toml", f"agent = {json.dumps(gateway.agent_option)}")
    gateway.run("personas", "init")
    assert "exists already" in gateway.run("personas", "init", "lead", check=False).stderr
    assert re.search(r"@reviewer +reviewer +offline", gateway.run("personas").stdout)
    answer = gateway.run("personas", "run", "lead", "-p", "One\ntwo", stdin="not a message\n").stdout
    assert "You are @lead" in answer and len(gateway.agent.prompts) == 1
    assert gateway.agent.prompts[0].endswith("One\ntwo")
    assert "You are @reviewer" in gateway.run("personas", "run", "reviewer", stdin="Hi\n").stdout
    assert "You are @main" in gateway.run("chat", stdin="Hi\n").stdout


def test_a_channel_or_chat_is_bound_and_agent_switches(gateway, agent, persona):
    gateway.write("tieline.toml", '[channels.chat]\npersona = "lead"\nchats = {43 = "dev"}')
    persona("lead")
    persona("dev", "env: {FLAVOUR: dev}")
    persona("broken", "tool: none")
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("A secret", "A secret")
    opening = agent.prompts[-1]
    assert opening.startswith("You are @lead")
    assert "address is @lead~1" in opening and str(gateway.home / "workspaces" / "1") in opening
    assert "You are" not in chat.ask("Again", "Again")["text"]
    chat.ask("Hi", "echo", chat="43")
    assert agent.prompts[-1].startswith("You are @dev")
    assert agent.launches[-1]["env"]["FLAVOUR"] == "dev"
    chat.ask("/agent dev", "as `@dev`")
    chat.say("hold on")
    assert "You are @dev" in agent.held().text
    assert states(gateway) == {"main": "idle", "broken": "invalid", "dev": "busy", "lead": "idle"}
    journal = gateway.call("read", address="#sessions")().text
    assert "@lead~1 began a message on chat" in journal and "secret" not in journal


def test_a_bookmark_restores_the_exact_sessions_and_reports_a_missing_one(gateway, chat, agent, persona):
    persona("lead", "role: planner")
    persona("dev")
    chat.ask("/agent lead", "as `@lead`")
    chat.ask("Plan it", "echo")
    gateway.call("ask", address="@dev", text="Build it")()
    lead, dev = (turn.session for turn in agent.turns)
    marks = json.loads(gateway.run("sessions", "capture", "monday", "--json").stdout)
    assert {mark["persona"]: mark["id"] for mark in marks} == {"main": None, "dev": dev, "lead": lead}
    assert "exists already" in gateway.call("sessions_capture", name="monday")().text
    assert len(gateway.call("sessions_show", name="monday", role="Planner")().data) == 1

    chat.ask("/agent main", "as `@main`")
    chat.ask(f"/resume {dev}", "Going on")
    chat.ask("/new", "A new session")
    gateway.call("ask", address="@dev", text="Something else")()
    later = agent.turns[-1].session
    gone = {"error": {"code": -32002, "message": "Resource not found"}}
    agent.respond = lambda line: gone if line["params"].get("sessionId") == dev else None
    result = gateway.call("sessions_resume", name="monday")()
    assert not result.ok and "no longer has that session" in result.text
    assert [each["state"] for each in result.data] == ["none", "not restored", "restored"]
    chat.ask("Go on", "echo: Go on")
    gateway.call("ask", address="@dev", text="Go on")()
    assert [turn.session for turn in agent.turns[-2:]] == [lead, later]

    gateway.stop()
    assert "Plan it" in gateway.run("sessions").stdout


def test_a_name_that_two_folders_would_share_is_pointed_out(gateway, persona):
    gateway.run("personas", "init", "dev", "--project", ".")
    gateway.run("trust", ".")
    assert "a persona `dev` already" in gateway.run("personas", "init", "dev", check=False).stderr
    persona("dev")
    assert "have the same name" in gateway.run("trust", ".").stdout
