from tests.support.gateway import eventually


def test_an_answer_is_not_lost_while_its_asker_waits_for_a_slot(gateway, agent, persona):
    gateway.write("tieline.toml", "limits.turns = 1")
    persona("dev")
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    asker = agent.held()
    result = gateway.call("ask", asker, address="@dev", text="please hold on")
    asked = agent.held()
    chat.say("hold on", chat="43")
    chat.sync("43")
    asked.end("Forty-two.")
    other = agent.held()
    result.hang_up()
    eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE CAST(request AS TEXT) LIKE '%Forty-two%'"))
    other.end("Done.")
    asker.end("Gave up.")
    follow_up = agent.held()
    assert follow_up.session == asker.session and "Forty-two." in follow_up.text


def test_a_script_hears_what_came_of_delegated_work_and_of_nothing_later(gateway, chat, agent, persona):
    persona("lead")
    persona("dev")
    chat.sync()
    gateway.call("send", address="@lead", text="hold on")()
    lead = agent.held()
    gateway.call("send", lead, address="@dev", text="please hold on")()
    lead.end("NO_REPLY")
    dev = agent.held()
    gateway.call("send", dev, address="@lead", text="Built.")()
    dev.end("Reported.")
    chat.expect("Built.")
    gateway.call("wait", address="@dev")()
    gateway.call("ask", address="@dev", text="hold on")
    gateway.call("send", agent.held(), address="@lead", text="Other business.")()
    gateway.call("wait", address="@lead")()
    chat.sync()
    assert "Other business." in agent.prompts[-1] and len(chat.texts()) == 1


def test_a_broadcast_reports_on_each(gateway, chat, persona):
    persona("dev")
    persona("broken", "tool: none")
    result = gateway.call("broadcast", text="Freeze.")()
    states = {each["to"]: each["state"] for each in result.data}
    assert not result.ok and states == {"@main": "queued", "@broken": "failed", "@dev": "queued"}


def test_a_redirect_passes_its_hops_to_the_turn_that_it_steers(gateway, agent, persona):
    gateway.write("tieline.toml", "limits.hops = 1")
    persona("dev")
    answers = {
        "initialize": {"protocolVersion": 1, "_meta": {"steering": {"supported": True}}},
        "_session/steering": {"outcome": "injected"},
    }
    agent.respond = lambda line: line["method"] in answers and {"result": answers[line["method"]]}
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    main = agent.held()
    gateway.call("send", address="@dev", text="please hold on")()
    dev = agent.held()
    assert gateway.call("send", main, address="@dev", text="Go left.", mode="redirect")().ok
    eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE state = 'merged'"))
    assert "`limits.hops`" in gateway.call("send", dev, address="@main", text="No.", mode="redirect")().text


def test_the_address_that_sessions_shows_reaches_that_conversation_and_no_other(gateway, chat, persona):
    persona("dev")
    persona("lead")
    gateway.call("ask", address="@dev", text="One")()
    (session,) = gateway.call("sessions_list")().data
    assert gateway.call("ask", address=session["place"], text="Two")().text == "echo: Two"
    assert "There is no @lead~1" in gateway.call("send", address="@lead~1", text="Three")().text
