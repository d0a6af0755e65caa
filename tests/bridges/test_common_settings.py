import pytest

from tieline_common import settings
from tieline_protocol.errors import BridgeError


@pytest.mark.parametrize(
    "typed", ["chat.example.org", " https://chat.example.org/ ", "HTTPS://chat.example.org/#a"]
)
def test_an_address_however_it_is_typed(monkeypatch, typed):
    monkeypatch.setenv("CHAT_URL", typed)
    assert settings.server_url("CHAT_URL") == "https://chat.example.org"


@pytest.mark.parametrize(
    "typed", ["", "ftp://a.example", "https://a.example:port", "http://a.example", "http://127.0.0.1.example"]
)
def test_a_bad_or_cleartext_address_is_refused_by_name(monkeypatch, typed):
    monkeypatch.setenv("CHAT_URL", typed)
    with pytest.raises(BridgeError, match="CHAT_URL must"):
        settings.server_url("CHAT_URL")


@pytest.mark.parametrize("typed", ["C1,22", " C1, 22,", "C1 22", "C1;22", '["C1", "22"]'])
def test_an_allowlist_however_it_is_typed(monkeypatch, typed):
    monkeypatch.setenv("IDS", typed)
    assert [channel in settings.Allowlist("IDS", r"\w+") for channel in ("C1", 22, "C")] == [
        True,
        True,
        False,
    ]
    assert "C" in settings.Allowlist("UNSET_IDS", r"\w+")


def test_a_piece_of_a_name_is_not_taken_for_an_id(monkeypatch):
    monkeypatch.setenv("OWNER", "@pat-7, -100, pat.8@example.org, 42")
    assert settings.first("OWNER", r"\d+") == "42"
