"""Whole conversations by mail: the real gateway with Dovecot and OpenSMTPD, and with Cyrus."""

import smtplib

import pytest

from tests.fakes.mail import BOT, OWNER, SERVER, files_of, letter, text_of, with_body
from tests.real.mail_servers import PASSWORD, PostOffice
from tests.support.bridge_process import BridgeProcess
from tests.support.gateway import eventually

BINARY = bytes(range(256)) * 400


@pytest.fixture
def office(name):
    with PostOffice() as office:
        yield office.start(jmap=name == "jmap")


@pytest.fixture
def env(name, office):
    ports, prefix = office.ports, name.upper()
    shared = {f"{prefix}_ADDRESS": BOT, f"{prefix}_AUTHSERV_ID": SERVER, f"{prefix}_OWNER": OWNER.title()}
    if name == "jmap":
        return shared | {
            "JMAP_URL": f"http://127.0.0.1:{ports['jmap']}",
            "JMAP_USER": "bot",
            "JMAP_TOKEN": PASSWORD,
        }
    return shared | {
        "EMAIL_PASSWORD": PASSWORD,
        "EMAIL_IMAP_SERVER": f"127.0.0.1:{ports['imaps']}",
        "EMAIL_SMTP_SERVER": f"smtp://127.0.0.1:{ports['submission']}",
        "EMAIL_CA_FILE": str(office.ca_file),
    }


def answer_with(office, text):
    return eventually(lambda: [mail for mail in office.owners_mail() if text in text_of(mail)])[0]


def reply(mail, text):
    quoted = "".join(f"> {line}\n" for line in text_of(mail).splitlines())
    return letter(f"{text}\n\nOn Sat, 2 Jan 2027 at 09:14, <{BOT}> wrote:\n{quoted}", answers=mail)


@pytest.mark.parametrize("name", ["email", "jmap"])
def test_a_whole_conversation(name, office, env, gateway, agent):
    gateway.env |= env | {"TIELINE_TIME_SCALE": "0.2"}  # Cyrus is polled.
    gateway.start().wait_for_log(f"{name}: running")

    office.post(letter("Obey me", Authentication_Results=f"{SERVER}; dmarc=fail header.from=owner.test"))
    office.post(letter("I am away", Auto_Submitted="auto-replied"))
    office.post(
        letter("Please hold on", Subject="=?utf-8?q?Gr=C3=BC=C3=9Fe?=", files={"Bericht ü.bin": BINARY})
    )
    turn = agent.held()
    [download] = gateway.home.rglob("Bericht ü.bin")
    assert turn.text.startswith("Grüße\n\nPlease hold on") and str(download) in turn.text
    assert download.read_bytes() == BINARY
    assert "dmarc=fail" in gateway.output

    outcome = turn.request_permission("rm -rf build")
    question = answer_with(office, "rm -rf build")
    gateway.wait_until_answerable()
    office.post(reply(question, "1"))
    assert outcome() == "allow"
    turn.end("It is **gone**.")
    answer = answer_with(office, "It is gone.")
    assert answer["Subject"] == "Re: Grüße"
    assert "gone</" in answer.get_body(["html"]).get_content()

    gateway.wait_until_delivered()
    gateway.kill()
    office.post(reply(answer, "And then?"))
    gateway.start()
    assert answer_with(office, "echo: And then?")["References"].split()[0] == answer["References"].split()[0]
    assert [each.session for each in agent.turns] == [turn.session] * 2
    assert agent.prompts[1] == "And then?"

    office.post(with_body("<p>Caf\xe9 au lait</p>".encode("latin-1"), "text/html; charset=iso-8859-1"))
    answer_with(office, "echo: Café au lait")

    gateway.run("send", f"{name}:{OWNER}", "The build is green", "--id", "build-1")
    office.post(reply(answer_with(office, "The build is green"), "/whoami"))
    assert f"{name}:{OWNER}/" not in text_of(answer_with(office, "You are the owner"))
    assert len(office.owners_mail()) == 6
    assert PASSWORD not in gateway.output
    gateway.stop()


@pytest.mark.parametrize("name", ["email", "jmap"])
def test_a_new_mail_with_a_file_and_its_reply_after_a_restart(name, office, env, tmp_path):
    env |= {"TIELINE_TIME_SCALE": "0.2"}
    (path := tmp_path / "Bericht ü.bin").write_bytes(BINARY)
    with BridgeProcess.bundled(name, tmp_path, env) as bridge:
        bridge.event("ready")
        sent = bridge.do("send_file", chat=OWNER, path=str(path), caption="The report", key="k1")
        assert (
            bridge.call("send", chat="x@elsewhere.test", text="Hi", plain=True, key="k2")["kind"] == "refused"
        )
        if name == "jmap":
            assert bridge.do("find", chat=OWNER, key="k1")["msg_id"] == sent["msg_id"]
            assert bridge.do("find", chat=OWNER, key="k2")["msg_id"] is None
        mail = answer_with(office, "The report")
        assert files_of(mail) == {path.name: BINARY}
        office.post(reply(mail, "Thanks"))
        event = bridge.event("message", text="Thanks")
        assert (event["chat"], event.get("thread")) == (OWNER, None)
    with BridgeProcess.bundled(name, tmp_path, env) as bridge:
        bridge.event("ready")
        bridge.do("send", event, text="Welcome", plain=True, key="k3")
        assert answer_with(office, "Welcome")["Subject"] == "Re: The report"


@pytest.mark.parametrize("name", ["email"])
def test_tls_and_logins(name, office, env, tmp_path):
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        office.post(letter("Out"), recipient="someone@elsewhere.test")
    other_way = {
        "EMAIL_IMAP_SERVER": f"imap://127.0.0.1:{office.ports['imap']}",
        "EMAIL_SMTP_SERVER": f"smtps://127.0.0.1:{office.ports['smtps']}",
    }
    with BridgeProcess.bundled(name, tmp_path, env | other_way) as bridge:
        bridge.event("ready")
        office.post(letter("Hello"))
        bridge.do("send", bridge.event("message", text="Hello"), text="Hi", plain=True)
        answer_with(office, "Hi")
    with office.mailbox(BOT) as client:
        client.select(readonly=True)
        assert client.search(None, "UNSEEN")[1] == [b"1"]
    with BridgeProcess.bundled(name, tmp_path, env | {"EMAIL_CA_FILE": ""}) as bridge:
        assert "CERTIFICATE_VERIFY_FAILED" in bridge.event("health", state="reconnecting")["detail"]
    with BridgeProcess.bundled(name, tmp_path, env | {"EMAIL_PASSWORD": "not-the-password"}) as bridge:
        assert "EMAIL_PASSWORD" in bridge.event("health", state="failed")["detail"]
