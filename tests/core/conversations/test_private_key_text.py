"""A private key in an answer's text is redacted, whether or not tieline knows it."""

import json
import textwrap

import pytest
import trustme

FORMS = {
    "fenced": lambda pem: f"```\n{pem}```",
    "quoted": lambda pem: textwrap.indent(pem, "> "),
    "diff": lambda pem: textwrap.indent(pem, "-"),
    "json": lambda pem: f"`{json.dumps({'private_key': pem})}`",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_private_key_in_an_answer_is_redacted_and_the_text_around_it_kept(chat, agent, form):
    authority = trustme.CA()
    key, certificate = (each.bytes().decode() for each in (authority.private_key_pem, authority.cert_pem))
    chat.say("hold on", chat="team", group=True, mentioned=True)
    agent.held().end(f"Here:\n\n{FORMS[form](key)}\n\n```\n{certificate}```\n\nDone")
    text = chat.expect("Here:")["text"]
    assert [line for line in key.splitlines()[1:-1] if line in text and line not in certificate] == []
    assert "[private key]" in text
    assert text.endswith(f"{certificate}```\n\nDone")


def test_code_that_only_names_the_header_is_unchanged(chat):
    code = f'if text.startswith("-----BEGIN PRIVATE KEY-----"):  # See commit {"3f2a9c1d" * 5}'
    assert chat.ask(code, "echo:")["text"] == f"echo: {code}"
