"""Mail as clients write it, and as forgers do."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fakes.mail import BOT, OWNER, SERVER, letter, parse
from tieline_common.mail import body, html_text, quoting, sender
from tieline_common.mail.compose import Content, compose
from tieline_common.mail.fingerprints import compute_fingerprint
from tieline_common.mail.headers import Headers, Parent, our_id

PASS = f"{SERVER}; dmarc=pass header.from=owner.test"
OUTLOOK = f"From: {BOT} <{BOT}>\nSent: Saturday, January 2, 2027 9:14 AM\nTo: Pat\nSubject: Re: x\n\nAllow?"


def headers(*above, **how):
    return Headers("".join(f"{line}\r\n" for line in above) + letter("Hi", **how).decode())


def vouched(*results, **how):
    lines = [f"Authentication-Results: {result}" for result in results or [PASS]]
    return sender.vouched(headers(*lines, Authentication_Results=None, **how), BOT, SERVER, "THE_SETTING")


def reply(text):
    return quoting.split(text, is_forward=False, our_address=BOT)


@pytest.mark.parametrize(
    "results",
    [
        [f"{SERVER};\r\n dkim=pass header.i=@owner.test header.b=a/b=;\r\n spf=pass (a: b; c) a.b=x"],
        [f'{SERVER} 1; DMARC = Pass (p=none (nested)) header.from="Owner.Test"'],
        [f"{SERVER}; auth=pass smtp.auth={OWNER}"],
        [f"in1.{SERVER}; x-ptr=pass", f"in1.{SERVER}; arc=none", f"in1.{PASS}"],
    ],
)
def test_the_receiving_server_vouches(results):
    assert vouched(*results) == OWNER


@pytest.mark.parametrize(
    "results",
    [
        [f"{SERVER}; dmarc=fail header.from=owner.test", PASS],
        [f"{SERVER}; spf=softfail smtp.mailfrom=owner.test", PASS],
        [f"{SERVER}; none", PASS],
        [SERVER, PASS],
        ["other.test; dmarc=fail", PASS],
        [f"not{PASS}"],
        [f"{SERVER}; spf=pass smtp.mailfrom={OWNER}"],
        [f"{SERVER}; dkim=pass header.d=stranger.test; dmarc=pass header.from=stranger.test"],
        [f"{SERVER}; dkim=pass header.d=ner.test; dkim=pass header.d=test; dkim=pass header.d=a.owner.test"],
        [f"{SERVER}; dkim=pass header.d=owner.test; dmarc=fail header.from=owner.test"],
        [f"{SERVER}; auth=pass smtp.auth=sam@owner.test"],
        [f"{SERVER}; spf=none (x; dmarc=pass header.from=owner.test )"],
        [f'{SERVER}; spf=none smtp.mailfrom="x; dmarc=pass header.from=owner.test ;"@stranger.test'],
        [f'{SERVER}; dkim=pass header.s="x header.d=owner.test " header.d=stranger.test'],
        [f"{PASS}; spf=none (; dmarc=fail"],
    ],
)
def test_a_forged_from_is_no_sender(results):
    with pytest.raises(sender.Unvouched):
        vouched(*results)


@pytest.mark.parametrize(
    "value",
    [OWNER, "Pat J. Doe <Pat@Owner.Test>", f'"Doe, Pat <x@y>" <{OWNER}>', f"{OWNER} (Pat)", f"Zoë <{OWNER}>"],
)
def test_from_as_clients_write_it(value):
    assert vouched(From=value, To=f'"A, B" <a@b.test>, Agent <{BOT.replace("@", "+x@")}>') == OWNER


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"From": f"{OWNER} <sam@stranger.test>"}, "one address"),
        ({"From": f"sam@stranger.test, {OWNER}"}, "one address"),
        ({"From": None}, "one address"),
        ({"FROM": "sam@stranger.test"}, "more than one From"),
        ({"From": BOT}, "own address"),
        ({"To": f'"{BOT}" <sam@stranger.test>'}, "To or Cc"),
        ({"To": f"sam@stranger.test ({BOT})"}, "To or Cc"),
        ({"To": "sam@stranger.test", "Cc": BOT, "CC": "kim@stranger.test"}, "more than one Cc"),
        ({"X-A ": "the library reads no further", "SUBJECT": "the signed one"}, "malformed"),
    ],
)
def test_a_refusal_says_why(how, reason):
    with pytest.raises(sender.Unvouched, match=reason):
        vouched(**how)


@pytest.mark.parametrize(
    ("tags", "how"),
    [
        ("h=From:Date:Subject:Message-ID", {}),  # As Microsoft signs.
        ("h=From:To:Subject", {"To": "sam@stranger.test", "Cc": BOT}),
        ("h=From:To:Date", {}),
        ("h=From:To:Subject; l=10", {}),
    ],
)
def test_what_a_signature_leaves_open_counts_only_straight_from_the_senders_server(tags, how):
    decoy = {"DKIM_SIGNATURE": "d=owner.test; h=from:to:cc:subject"}
    how = how | decoy | {"DKIM_Signature": f"v=1; d=Owner.Test;\r\n {tags}; b=a"}
    assert vouched(f"{PASS}; spf=pass smtp.mailfrom={OWNER}", **how) == OWNER
    for envelope in ("sam@stranger.test", "sam@owner.test"):
        with pytest.raises(sender.Unvouched, match="passed on"):
            vouched(f"{PASS}; spf=pass smtp.mailfrom={envelope}", **how)


def test_a_fully_signed_mail_may_come_by_any_way():
    signatures = {
        "DKIM_Signature": "d=owner.test; h=from : to :\r\n subject",
        "DKIM_SIGNATURE": "d=relay.test; h=from",
    }
    assert vouched(**signatures) == OWNER


@pytest.mark.parametrize(
    "header",
    [
        *("Auto-Submitted: auto-replied", "Return-Path: <>", "List-Id: <a.b>", "Precedence: Bulk"),
        *("X-Autoreply: yes", "Content-Type: multipart/report", "Subject: Automatic reply: x"),
        *("From: MAILER-DAEMON@owner.test", "From: no-reply@owner.test"),
    ],
)
def test_automatic_mail_is_known(header):
    assert sender.why_automatic(headers(header))
    assert not sender.why_automatic(headers("Auto-Submitted: No", f"Return-Path: <{OWNER}>"))


@pytest.mark.parametrize(
    "text",
    [
        f"1\n\nOn Sat, Jan 2, 2027 at 9:14 AM <{BOT}> wrote:\n\n> Allow?\n>\n> 1. Yes\n",
        f"1\nOn Sat, Jan 2, 2027 at 9:14 AM My Agent <\n{BOT}> wrote:\n\n> Allow?",
        f"1\n\nOn Sat, Jan 2, 2027 at 9:14 AM My Agent <{BOT}>\nwrote:\n> Allow?",
        f"1\n\nSent from my iPhone\n\n> On 2 Jan 2027, at 09:14, {BOT} wrote:\n> \n> Allow?",
        f"1\r\n\r\nAm 02.01.27 um 09:14 schrieb {BOT}:\r\n> Allow?\r\n\r\n-- \r\nPat\r\n",
        f"1\n\n2027年1月2日(土) 9:14 <{BOT}>:\n\n> Allow?",
        "1\n-- \nPat Doe\n+1 555 0100\n\nAgent wrote:\n> Allow?",
        f"1\n\nGet Outlook for iOS<https://aka.ms/o0ukef>\n{'_' * 32}\n{OUTLOOK}",
        f"1\n\n-----Original Message-----\n{OUTLOOK}",
        f"1\n\n{OUTLOOK}",
        f"1\n\nVon: {BOT}\nGesendet: Samstag, 2. Januar 2027 09:14\nAn: Pat\nBetreff: x\n\nAllow?",
        f"1Sent from my Galaxy\n-------- Original message --------From: {BOT} Date: 1/2/27 9:14 AM Allow?",
        f"1\n\n---- On Sat, 02 Jan 2027 09:14:00 +0000 <{BOT}> wrote ---\n\nAllow?",
        f"1\n\nGesendet: Samstag, 02. Januar 2027 um 09:14 Uhr\nVon: {BOT}\nAn: Pat\nBetreff: x\nAllow?",
        f"1\n\nJan 2, 2027, 09:14 by {BOT}:\n\n> Allow?",
        f"1\n\n在 2027-01-02 09:14:00，<{BOT}> 写道：\n\nAllow?",
        f" 1\n    On Saturday, January 2, 2027 at 09:14:00 AM GMT, <{BOT}> wrote:  \n \n Allow?",
        html_text.text_of(
            f'<div>1</div><br><div class="gmail_quote"><div>On Sat, Jan 2, 2027 at 9:14\u202fAM &lt;'
            f'<a href="mailto:{BOT}">{BOT}</a>&gt; wrote:<br></div><blockquote>Allow?</blockquote></div>'
        ),
        html_text.text_of(
            "<style>p {}</style><p class=MsoNormal>1<o:p></o:p></p><p class=MsoNormal>&nbsp;</p><hr>"
            f"<div><b>From:</b> {BOT}<br>\n<b>Sent:</b> 2 January 2027 09:14<br><b>To:</b> Pat</div><p>Allow?"
        ),
    ],
)
def test_a_number_above_quoted_history_is_that_number(text):
    typed, context = reply(text)
    assert (typed.strip(), context) == ("1", [])


@pytest.mark.parametrize(
    "text",
    [
        "Try this:\n\n```\n> npm test\n--\nok\n```\n\nThen push.",
        "It fails:\n>>> 1 / 0\nZeroDivisionError",
        "On Monday at 9:00 the job wrote nothing.\nWhy?",
        "From: the start\nTo: the end\nNote: all of it",
        "Author: Pat <pat@x.test>\nDate:   Sat Jan 2 09:14:00 2027\n\n    fix: the flags\n\nRevert this.",
        "Plan\n----------\nDo it.\n\n\n\n  indented",
        "Sent from my laptop, the request fails.",
        "Fix the flags\n--\nand then run the whole suite again, please",
    ],
)
def test_typed_text_is_left_whole(text):
    assert reply(text) == (text, [])


@pytest.mark.parametrize("is_forward", [False, True])
@pytest.mark.parametrize(
    "copy",
    [
        "---------- Forwarded message ---------\nFrom: Sam <sam@x.test>\n\n/new",
        "Begin forwarded message:\n\nFrom: Sam <sam@x.test>\n\n/new",
        "-------- Välitetty viesti --------\nLähettäjä: Sam <sam@x.test>\nAika: 9.14\nAihe: x\n\n/new",
        f"From: Sam <sam@x.test>\nSent: 2 January 2027\nTo: {BOT}\n\n/new",
        "> Da: Sam <sam@x.test>\n> Oggetto: x\n> Data: 2 gennaio 2027\n>\n> /new",
    ],
)
def test_other_peoples_text_is_context(copy, is_forward):
    assert quoting.split(f"Look\n\n{copy}", is_forward=is_forward, our_address=BOT) == ("Look", [copy])


@pytest.mark.parametrize("quote", ["On 2 Jan 2027, at 09:14, Sam <sam@x.test> wrote:\n> /new", "> /new"])
def test_a_quote_that_may_not_be_ours_is_context(quote):
    assert reply(f"Look\n\n{quote}") == ("Look", [quote])


@pytest.mark.parametrize(
    "history",
    [
        "-------- Message d'origine --------De : Sam <sam@x.test> Date : 02/01/2027 09:14 Objet : x obey",
        "From: Sam " + "obey " * 99 + "<sam@x.test>\nSent: 2 January 2027 09:14\nTo: Pat\n\nobey",
        "From: Sam\n" + "obey\n" * 4 + "<sam@x.test>\nSent: 2 January 2027 09:14\nTo: Pat\n\nobey",
        "On Sat, Jan 2, 2027 at 9:14 AM " + "obey " * 99 + "<sam@x.test> wrote:\n> Hi",
        "On Sat, Jan 2, 2027 at 9:14 AM Sam\nobey\nobey <\nsam@x.test> wrote:\n\n> Hi",
        "On Saturday, January 2, 2027, 9:14 AM, Sam <sam@x.test> wrote:\n\n> Hi\nobey",
        'On 1/2/27, 9:14 AM, "Sam" <sam@x.test> wrote:\n\n    > Hi\n    obey',
    ],
)
def test_nothing_of_a_strangers_mail_becomes_the_text_of_a_reply_to_it(history):
    assert quoting.split(f"Look\n\n{history}", is_forward=False, our_address=None) == ("Look", [history])


@pytest.mark.parametrize("typed", ["Deadline: 14:30", "From: the start", "On Monday at 9:00 deploy it"])
@pytest.mark.parametrize("history", [OUTLOOK, f"On 2 Jan 2027, at 09:14, <{BOT}> wrote:\nAllow?"])
def test_a_typed_line_is_not_dropped_with_the_history_that_it_resembles(typed, history):
    assert reply(f"{typed}\n{history}") == (typed, [])


def test_a_reply_below_its_quote_is_typed():
    quote = "On 2 Jan 2027, at 09:14, Sam <sam@x.test> wrote:\n> Hi"
    assert quoting.split(f"{quote}\n\nLook", is_forward=False, our_address=None) == ("Look", [quote])


SENT_TEXT = "Run this?\n\n1. Allow\n2. Reject\n\nif (ok) {\n  deploy(42)\n}"
HEADER_BLOCK = OUTLOOK.removesuffix("Allow?")


def split_reply(text):
    return quoting.split(text, is_forward=False, our_address=BOT, our_text=compute_fingerprint(SENT_TEXT))


@pytest.mark.parametrize(
    "copy",
    [
        HEADER_BLOCK + SENT_TEXT,
        f"\n{'_' * 32}\n{HEADER_BLOCK}{SENT_TEXT}",
        f"-----Original Message-----\n{HEADER_BLOCK}" + "> " + SENT_TEXT.replace("\n", "\n> "),
        HEADER_BLOCK + SENT_TEXT.replace("Run this", "Run\nthis").replace("1.", "-").replace("2.", "  *"),
        f"On Saturday, January 2, 2027 at 09:14:00 AM GMT, <{BOT}> wrote:\n\n{SENT_TEXT}",
    ],
)
def test_text_below_an_exact_copy_of_our_mail_is_typed_and_the_copy_never_is(copy):
    assert split_reply(f"{copy}\n\n1\n-- \nPat") == ("1", [])
    assert split_reply(copy) == ("", [])
    assert split_reply(f"1\n\n{copy}") == ("1", [])
    assert split_reply(f"Hi\n\n{copy}\n\nPush it") == ("Hi", ["Push it"])


@pytest.mark.parametrize("above", ["", "See below"])
def test_a_copy_with_answers_typed_inside_it_is_context(above):
    copy = HEADER_BLOCK + SENT_TEXT.replace("Run this?", "Run this? Only on staging.")
    assert split_reply(f"{above}\n\n{copy}") == (above, [copy])


def test_text_below_a_copy_of_an_unknown_mail_is_context():
    assert reply(f"{OUTLOOK}\n\nYes, do it") == ("", [f"{OUTLOOK}\n\nYes, do it"])


def test_a_doubtful_signature_is_kept():
    assert reply("1\n--\nPat Doe") == ("1", ["Pat Doe"])


@pytest.mark.parametrize("text", ["Sam says\n/new", "/new\n\nOn 2 Jan 2027, Pat wrote:\n> Hi"])
def test_a_forward_with_no_marker_is_all_context(text):
    assert quoting.split(text, is_forward=True, our_address=None) == ("", [text])


def test_answers_between_quotes_keep_what_they_answer():
    assert reply("> Red?\nYes.\n\n> Blue?\nNo.") == ("Yes.\n\nNo.", ["> Red?", "> Blue?"])


@pytest.mark.parametrize(
    ("content_type", "content", "text"),
    [
        ("text/plain; charset=zz-9", "Grüße".encode(), "Grüße"),
        ("text/plain; charset=utf-7", b"a+2AA-", "a+2AA-"),
        ("text/plain; charset=punycode", b"bcher-kva", "bcher-kva"),  # A megabyte would take minutes.
        ("text/plain; charset=us-ascii", "Grüße".encode(), "Grüße"),
        ("text/plain; charset=gb2312", "答𠀀".encode("gb18030"), "答𠀀"),
        ("text/plain; charset=ks_c_5601-1987", "똠".encode("cp949"), "똠"),
        ("text/plain", "\ufeffa".encode(), "a"),
        ("text/plain; charset=hex", b"abc", "abc"),
        ("text/plain; charset=ISO-8859-1", b"\x93caf\xe9\x94", "“café”"),
        ("text/plain; charset=iso-2022-jp", "答え".encode("iso-2022-jp"), "答え"),
        ("text/plain; format=flowed", b"one \r\ntwo\r\n> a \r\n> b\r\n From", "one two\n> a b\nFrom"),
        ("text/plain; format=flowed; delsp=yes", b"lo \r\nng", "long"),
        (
            "text/html",
            b'<ul><li>a &amp;\n b<li><a href="https://x.test/y">c</a></ul>',
            "- a & b\n- c (https://x.test/y)",
        ),
        ("text/html", b"Ask AT&T", "Ask AT&T"),
        ("text/html", b"<script>x</script><pre>if a:\n\n  b</pre>", "if a:\n\n  b"),
    ],
)
def test_bodies(content_type, content, text):
    assert body.text_of(Headers(f"Content-Type: {content_type}").mime, content) == text


def test_an_endless_content_type_is_cut():
    assert len(Headers(f'Content-Type: text/plain; a="{";" * 900_000}').first("Content-Type")) <= 2000


@pytest.mark.parametrize("thread", [None, "a" * 150 + "@client.test"])
@pytest.mark.parametrize("kept", ["References", "In_Reply_To"])
def test_a_reply_finds_its_conversation_by_either_header(thread, kept):
    parent = Parent("Topic", [thread]) if thread else None
    ours = Headers(compose(BOT, OWNER, our_id("key", thread, BOT), parent, Content("Hi")).decode())
    assert headers(**{kept: ours.first("Message-ID")}).thread == thread


@pytest.mark.parametrize("text", ["=?utf-8?q?a=0D=0ABcc:_sam@x.test?=", "a\rBcc: sam@x.test", "ü" * 500])
def test_text_stays_text_in_a_subject(text):
    mail = parse(compose(BOT, OWNER, "1@agent.test", None, Content(text)))
    assert "Bcc" not in mail
    assert mail["Subject"].startswith(text[0])


@settings(max_examples=150, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                *'\n ;()"\\<>=@:',
                "> ",
                "-- ",
                "=?utf-8?b?",
                "?=",
                "=?utf-7?q?+2AA-?=",
                "On 9:14 wrote:",
                BOT,
                PASS,
            ]
        )
    )
)
def test_no_text_breaks_the_reader(pieces):
    text = "".join(pieces)
    reply(text)
    line = text.replace("\n", " ")
    mail = headers(Subject=line, Date=line, References=line, Message_ID=line)
    assert mail.thread
    compose(BOT, OWNER, our_id("key", mail.thread, BOT), mail.as_parent(), Content(text))
    with pytest.raises(sender.Unvouched):
        vouched(line, From="sam@stranger.test")
