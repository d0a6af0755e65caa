import tomllib

import msgspec
import pytest

from tieline.channels.widening import differences, without_widening
from tieline.settings import Settings


def settings(text):
    return msgspec.convert(tomllib.loads(text), Settings)


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("", 'approvals = "edits"', "approvals"),
        ('tools = "none"', "", "tools"),
        ('publish = ["a:1"]', 'publish = ["a:1", "a:2"]', "publish"),
        ("", 'transcribe = "sh x"', "transcribe"),
        ("", 'rooms.status = "a:1"', "rooms.status"),
        ("", "limits.hops = 1000", "limits.hops"),
        ("", "channels.a.guests = 5", "channels.a.guests"),
        ('channels.a.guests = "5, 6"', 'channels.a.guests = "anyone"', "channels.a.guests"),
        ("", "channels.a.wakes = true", "channels.a.wakes"),
        ("", "channels.a.approve_replies = false", "channels.a.approve_replies"),
    ],
)
def test_widening_is_held_and_its_reverse_is_not(old, new, key):
    old, new = settings(old), settings(new)
    allowed = without_widening(new, old)
    assert not list(differences(allowed, old))
    assert [line.partition(":")[0] for line in differences(new, allowed)] == [key]
    assert without_widening(old, new) == old


@pytest.mark.parametrize("line", ['agent = "cmd:sh"', 'cwd = "/"', 'channels.a.persona = "root"'])
def test_another_program_or_folder_is_held_and_the_rest_goes_through(line):
    allowed = without_widening(settings(f'{line}\nmodel = "m"'), Settings())
    assert list(differences(allowed, Settings())) == ['model: (not set) → "m"']
