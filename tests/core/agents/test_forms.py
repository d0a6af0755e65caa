import pytest

from tests.fakes.agents.rig import Owner
from tieline.agents.acp.forms import elicit

COLOURS = [{"const": "r", "title": "Red"}, {"const": "b", "title": "Blue"}]


def form(required=True, **fields):
    return {
        "message": "Tell me.",
        "requestedSchema": {"properties": fields, "required": list(fields) * required},
    }


@pytest.mark.parametrize(
    ("field", "answers", "value"),
    [
        ({"type": "string"}, ["-"], "-"),
        ({"type": "string", "oneOf": COLOURS}, ["Blue"], "b"),
        ({"type": "boolean"}, ["No"], False),
        ({"type": "integer", "maximum": 9}, ["1.5", "10", " 9 "], 9),
        ({"type": "number", "minimum": 0}, ["nan", "-1", "0.5"], 0.5),
        ({"type": "array", "items": {"anyOf": COLOURS}}, ["3", "2, 1, 2"], ["b", "r"]),
    ],
)
async def test_each_kind_of_field_is_asked_until_it_is_valid(field, answers, value):
    owner = Owner(*answers)
    assert await elicit(form(it=field), owner.ask) == {"action": "accept", "content": {"it": value}}
    assert all(question.text.startswith("That needs") for question in owner.questions[1:])


async def test_optional_fields_may_be_skipped():
    request = form(required=False, name={"type": "string"}, sure={"type": "boolean"})
    assert await elicit(request, Owner("-", "Skip").ask) == {"action": "accept", "content": {}}


@pytest.mark.parametrize(
    ("answers", "content"), [(["Red"], {"colour": "r"}), (["Other", "Teal"], {"colour_custom": "Teal"})]
)
async def test_ones_own_words_are_asked_for_only_in_place_of_a_choice(answers, content):
    colour = {"type": "string", "oneOf": [{"const": "r", "title": "Red", "description": "warm"}]}
    owner = Owner(*answers)
    reply = await elicit(form(required=False, colour=colour, colour_custom={"type": "string"}), owner.ask)
    assert reply["content"] == content
    assert "- Red: warm" in owner.questions[0].text


async def test_a_form_left_half_done_is_not_sent():
    assert await elicit(form(one={"type": "string"}, two={"type": "string"}), Owner("a", None).ask) is None


@pytest.mark.parametrize(("answer", "action"), [("Continue", "accept"), ("Decline", "decline")])
async def test_a_url_is_shown_in_full(answer, action):
    owner = Owner(answer)
    request = {"message": "Sign in.", "mode": "url", "url": "https://example.org/a"}
    assert await elicit(request, owner.ask) == {"action": action}
    assert "`https://example.org/a`" in owner.questions[0].text
