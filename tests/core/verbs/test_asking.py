def test_ask_owner_brings_the_reply_back(gateway, chat, turn):
    result = gateway.call("ask", turn, address="@owner", text="Which branch?")
    chat.expect("`@main` asks:\n\nWhich branch?")
    chat.say("release/2")
    assert result().text == "release/2"
    result = gateway.call("ask", address="@human", text="Ship?", choice=["Yes", "No"])
    chat.click(chat.expect("Ship?"), "No")
    assert result().data == {"state": "answered", "answer": "No"}


def test_an_owners_reply_whose_asker_has_gone_is_a_follow_up(gateway, chat, turn):
    result = gateway.call("ask", turn, address="@owner", text="Which branch?")
    chat.expect("Which branch?")
    result.hang_up()
    turn.end("I will wait.")
    chat.expect("I will wait.")
    chat.ask("trunk", "echo: You asked “Which branch?”. My answer: trunk")


def test_no_verb_answers_a_question_meant_for_the_owner(gateway, chat, agent, turn):
    outcome = turn.request_permission()
    question = chat.expect("rm -rf")
    for text in ("1", question["options"][0]["value"], "/mode auto"):
        for address in ("here", "@owner", "@main~1"):
            assert gateway.call("send", turn, address=address, text=text)().ok
    chat.click(question, "Reject")
    assert outcome() == "reject"
    chat.ask("/status", "**Approvals:** ask")


def test_ask_waits_for_the_one_answer_to_that_request(gateway, chat, agent):
    gateway.call("send", address="@main", text="hold on")()
    busy = agent.held()
    result = gateway.call("ask", address="@main", text="the question")
    busy.end("NO_REPLY")
    assert result().text == "echo: the question"


def test_each_way_of_failing_is_named(gateway, chat, agent):
    result = gateway.call("ask", address="@main", text="hold on")
    agent.held().end()
    assert result().data["state"] == "failed"
    result = gateway.call("ask", address="@main", text="hold on")
    agent.held()
    gateway.call("send", address="@main", text="never mind", mode="interrupt")()
    assert result().data["state"] == "stopped"
    assert gateway.call("ask", address="@main", text="hold on", timeout=0.05)().data["state"] == "timeout"
    assert gateway.call("wait", address="@main", timeout=0.05)().data["state"] == "timeout"
    idle = gateway.call("wait", address="@main")
    agent.held().end("Late.")
    assert idle().data == {"state": "idle"}
    gateway.stop()
    assert "No gateway is running" in gateway.run("ask", "@main", "hi", check=False).stderr


def test_an_answer_whose_asker_died_arrives_as_a_follow_up(gateway, chat, agent, turn):
    turn.tool("tieline ask")
    gateway.call("ask", turn, address="@main", text="please hold on")
    assert "does not have your owner's authority" in agent.held().text
    gateway.restart()
    agent.held().end("The review is done.")
    assert "The review is done." in agent.held().text
    assert agent.turns[-1].session == turn.session


def test_a_circle_of_waiting_agents_fails_at_once_and_the_owner_is_told(gateway, chat, agent, turn):
    first = gateway.call("ask", turn, address="@main", text="please hold on")
    delegate = agent.held()
    assert "in a circle" in gateway.call("ask", delegate, address="@main~1", text="and you?")().text
    assert "in a circle" in gateway.call("wait", delegate, address="@main")().text
    chat.expect("in a circle")
    delegate.end("Fine.")
    assert first().text == "Fine."


def test_an_agent_reaches_another_chat_only_to_write_back(gateway, chat, agent, turn):
    chat.say("hold on", chat="43")
    other = agent.held()
    assert not gateway.call("send", other, address="@main~1", text="hi")().ok
    assert not gateway.call("read", other, address="chat:42")().ok
    gateway.call("send", turn, address="@main", text="please hold on")()
    delegate = agent.held()
    assert "`send` to @main~1" in delegate.text
    assert gateway.call("send", delegate, address="@main~1", text="All done")().ok
    turn.end("Delegated.")
    chat.expect("All done", "42")


def test_the_hop_limit_ends_a_chain(gateway, agent):
    gateway.write("tieline.toml", "[limits]\nhops = 3")
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    results = []
    for _ in range(4):
        turn = agent.held()
        results.append(gateway.call("send", turn, address="@main", text="please hold on")().ok)
        turn.end("Passed on.")
    assert results == [True, True, True, False]
    chat.expect("limits.hops")


def test_the_rate_limit_holds_messages_and_drops_none(gateway, agent):
    gateway.write("tieline.toml", "[limits]\nagent_turns_per_minute = 2")
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    for number in range(3):
        gateway.call("send", turn, address="@main", text=f"job {number}")()
    chat.expect("held, not dropped")
    assert len(agent.turns) == 3
    gateway.restart()
    agent.wait_for(lambda: any("job 2" in prompt for prompt in agent.prompts))


def test_a_follow_up_is_durable_and_idempotent_while_the_gateway_is_down(gateway, chat, agent):
    chat.sync()
    gateway.stop()
    first, second = (
        gateway.run("send", "@main", "/new is text here", "--id", "job").stdout for _ in range(2)
    )
    assert first == second
    gateway.start()
    chat.expect("echo: /new is text here")
    assert len(agent.turns) == 1


def test_redirect_goes_ahead_of_follow_ups(gateway, chat, agent):
    gateway.call("send", address="@main", text="hold on")()
    agent.held()
    gateway.call("send", address="@main", text="later")()
    gateway.call("send", address="@main", text="now", mode="redirect")()
    assert gateway.call("wait", address="@main")().ok
    assert agent.prompts == ["hold on", "now", "later"]
    assert [turn["state"] for turn in gateway.call("read", address="@main")().data] == [
        "stopped",
        "done",
        "done",
    ]
