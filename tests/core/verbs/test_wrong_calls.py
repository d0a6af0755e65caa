import pytest


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["stauts"], 2, "Did you mean `status`?"),
        (["fix the test"], 2, "`tieline -p TEXT`"),
        (["send", "hello"], 2, "give an address, then a text"),
        (["send", "hello", "world"], 2, "is not an address"),
        (["read", "#status", "--since", "yesterday"], 2, "Write it like"),
        (["send", "chat:42", "hi", "--thread", "5"], 2, "CHANNEL:CHAT/THREAD"),
        (["send", "@main", "hi", "--tags", "a"], 2, "`tags` is only for a room"),
        (["send", "#status", "hi", "--mode", "interrupt"], 2, "`mode` is only for a persona"),
        (["read", "@main", "--thread", "1"], 2, "`thread` is only for a room"),
        (["read", "@owner"], 1, "Only `send` and `ask` reach the owner"),
        (["broadcast", " "], 2, "nothing to send"),
        (["personas", "init", "My Dev"], 2, "cannot name a persona"),
        (["personas", "init", ""], 2, "cannot name a persona"),
        (["workflows", "run", "digest"], 1, "`tieline workflows` lists them"),
    ],
)
def test_a_mistake_names_the_next_step(gateway, arguments, status, advice):
    result = gateway.run(*arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "") and advice in result.stderr


def test_a_markdown_list_is_text_and_not_an_option(gateway):
    gateway.run("send", "#notes", "- one\n- two", "--tags", "x")
    assert "- two" in gateway.run("read", "#notes").stdout


def test_help_is_a_command_too(gateway):
    assert gateway.run("help", "send").stdout == gateway.run("send", "--help").stdout


def test_ask_and_wait_name_what_is_wrong(gateway, chat):
    assert gateway.call("ask", address="main", text="hi")().is_wrong_call
    assert gateway.call("wait", address="#status")().is_wrong_call
    assert "only for the owner" in gateway.call("ask", address="@main", text="hi", choice=["a"])().text
    assert "last wrote to the bot" in gateway.call("ask", address="@owner", text="hi")().text
