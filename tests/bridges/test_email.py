"""The quirks of IMAP and SMTP."""

import ssl

import pytest
import trustme

from tests.bridges.test_contract import HURRIED, hear, heard, sending, unique
from tests.fakes.mail import letter


@pytest.fixture
def name():
    return "email"


def test_starttls_is_verified_before_any_login(own_platform, start, tmp_path):
    authority = trustme.CA()
    own_platform.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(own_platform.tls)
    with start() as doubting:
        assert "EMAIL_CA_FILE" in doubting.event("health", state="reconnecting")["detail"]
    assert not own_platform.logins
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    bridge = start(env={"EMAIL_CA_FILE": str(tmp_path / "ca.pem")})
    bridge.event("ready")
    bridge.do("send", hear(own_platform, bridge)[1], **sending(unique()))


@pytest.mark.parametrize("variable", ["EMAIL_IMAP_SERVER", "EMAIL_SMTP_SERVER"])
def test_cleartext_is_only_for_this_machine(own_platform, start, variable):
    # This spelling reaches the fake, though the bridge does not know it for loopback.
    bridge = start(env={variable: own_platform.env()[variable].replace("127.0.0.1", "127.1")})
    detail = bridge.event("health", state="failed")["detail"]
    assert "no TLS" in detail and variable in detail


@pytest.mark.parametrize("setting", [{"EMAIL_IMAP_SERVER": "127.0.0.1:x"}, {"EMAIL_FOLDER": "Typo"}])
def test_a_wrong_setting_is_named(start, setting):
    assert next(iter(setting)) in start(env=setting).event("health", state="failed")["detail"]


def test_a_server_without_idle_is_polled(own_platform, start):
    own_platform.can_idle = False
    bridge = start(env=HURRIED)
    bridge.event("health", state="running")
    hear(own_platform, bridge)


def test_renumbered_mail_is_neither_lost_nor_run_from_the_start(own_platform, start):
    own_platform.arrive(letter(old := unique()), ago=3600)
    with start() as first:
        first.event("ready")
    own_platform.validity, own_platform.first_uid = 8, 0
    missed = own_platform.say(unique())
    second = start()
    second.event("message", text=missed.text)
    assert not heard(second, old)


def test_the_servers_size_limit_is_kept(own_platform, start):
    own_platform.most_bytes = 2000
    bridge = start()
    bridge.event("ready")
    assert bridge.call("send", chat=own_platform.owner, **sending("x" * 3000))["kind"] == "too_long"
