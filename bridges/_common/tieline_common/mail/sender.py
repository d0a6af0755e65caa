"""Who a mail is from: a person for whom the receiving server vouches, or nobody."""

import re
from collections.abc import Iterator
from email.utils import getaddresses

from tieline_common.mail.headers import ADDRESS, Headers

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = r"\([^()\\]*+\)"
# Stricter than the library, which reads `boss@a.example <x@b.example>` as boss@a.example.
_FROM = re.compile(rf'(?:{_QUOTED}|{_COMMENT}|[^<>@,;:"()\\])*+<({ADDRESS})>|({ADDRESS})(?: ?{_COMMENT})?')
# A signature covers the lowest of each.
_ONLY_ONE = ("From", "To", "Cc", "Subject", "Date", "Message-ID", "Content-Type")
_VERDICTS = ("dmarc", "dkim", "spf", "auth", "none")

_ROBOT = re.compile(r"(mailer-daemon|no[-_.]?reply|do[-_.]?not[-_.]?reply)([-+.].*)?@.*")
_AUTOMATIC = {
    "Auto-Submitted": r"(?!no\b)",
    "Return-Path": r"< ?>",
    "Content-Type": r"multipart/report",
    "Precedence": r"bulk|list|junk|auto_reply",
    "Subject": r"(automatic reply|(out of office )?auto-?reply):",
    **dict.fromkeys(("List-Id", "List-Post", "List-Unsubscribe", "X-Autoreply", "X-Autorespond"), ""),
}


class Unvouched(Exception):
    """Why a mail has no sender, in words that the owner can act on."""


def claimed(headers: Headers) -> str | None:
    """The one address in From."""
    match = _FROM.fullmatch(headers.first("From"))
    return (match[1] or match[2]).lower() if match else None


def why_automatic(headers: Headers) -> str | None:
    """What shows a bounce, a list's mail or an automatic reply."""
    for name, pattern in _AUTOMATIC.items():
        if any(re.match(pattern, value, re.IGNORECASE) for value in headers.all(name)):
            return f"its {name} header marks it as automatic"
    return "it is a robot's address" if _ROBOT.fullmatch(claimed(headers) or "") else None


def is_bounce(headers: Headers) -> bool:
    """A report that a mail was not delivered, or not yet. Anyone can forge one."""
    is_from_daemon = (claimed(headers) or "").startswith("mailer-daemon@")
    is_report = "delivery-status" in headers.first("Content-Type").lower()
    return is_report or (is_from_daemon and headers.first("Return-Path") == "<>")


def vouched(headers: Headers, own_address: str, server: str, variable: str) -> str:
    """The sender's address. `server` is the receiving server's name, which the user set in `variable`."""
    if headers.is_malformed:
        raise Unvouched("one of its header lines is malformed")
    if repeated := [name for name in _ONLY_ONE if len(headers.all(name)) > 1]:
        raise Unvouched(f"it has more than one {repeated[0]} header")
    if not (sender := claimed(headers)):
        raise Unvouched("its From header is not exactly one address")
    if sender == own_address:
        raise Unvouched("that is the agent's own address, and it needs a mailbox apart from yours")
    _check_results(results := _results(headers, server, variable), sender)
    # Or anyone could pass on a signed mail that the owner once wrote to them.
    if not (field := next((name for name in ("To", "Cc") if _names(headers.first(name), own_address)), None)):
        raise Unvouched(f"{own_address} is not in its To or Cc")
    if not _came_directly(results, sender):
        _check_signatures(headers, sender, field)
    return sender


def _names(recipients: str, address: str) -> bool:
    try:
        listed = getaddresses([recipients[:10_000].lower()])
    except RecursionError:  # Comments can nest.
        return False
    return any(_untagged(each) == _untagged(address) for _, each in listed)


def _untagged(address: str) -> str:
    local, _, domain = address.rpartition("@")
    return f"{local.partition('+')[0]}@{domain}"


def _results(headers: Headers, server: str, variable: str) -> list[list[str]]:
    """The topmost verdict, as each result's words. Anything lower may be the sender's invention."""
    for header in headers.all("Authentication-Results"):
        author, *results = _clauses(header)
        name = "".join(author[:1])
        if not f".{name}".endswith(f".{server}"):
            raise Unvouched(
                f"its top Authentication-Results header is by {name[:80]!r}, and {variable} is {server!r}"
            )
        # Fastmail writes several headers, and the first few are about other things.
        results = [words for words in results if words] or [["none"]]
        if verdicts := [words for words in results if words[0].partition("=")[0] in _VERDICTS]:
            return verdicts
    raise Unvouched(f"{server} gave it no Authentication-Results header with a DMARC or DKIM result")


def _check_results(results: list[list[str]], sender: str) -> None:
    outcomes, domain = [words[0] for words in results], sender.rpartition("@")[2]
    for outcome, *words in results if "dmarc=fail" not in outcomes else []:
        facts = _facts(words)
        signer = facts.get("header.d") or facts.get("header.i", "").rpartition("@")[2]
        if (
            (outcome == "dmarc=pass" and facts.get("header.from") == domain)
            or (outcome == "dkim=pass" and "." in signer and f".{domain}".endswith(f".{signer}"))
            or (outcome == "auth=pass" and facts.get("smtp.auth") == sender)
        ):
            return
    found = ", ".join(outcomes)[:200]
    raise Unvouched(f"the server found no DMARC or DKIM pass for {domain} (it says {found!r})")


def _came_directly(results: list[list[str]], sender: str) -> bool:
    """Whether the sender's own server handed it over, so that nobody had it in between."""
    return any(
        (outcome == "spf=pass" and _facts(words).get("smtp.mailfrom") in (sender, sender.rpartition("@")[2]))
        or (outcome == "auth=pass" and _facts(words).get("smtp.auth") == sender)
        for outcome, *words in results
    )


def _check_signatures(headers: Headers, sender: str, field: str) -> None:
    """Whoever passes a mail on can change what its signature leaves out, as Microsoft's does `To`.

    The server does not always say which signature held, so all of the sender's organisation must do.
    """
    organisation = sender.rpartition("@")[2].split(".")[-2:]
    for signature in headers.all("DKIM-Signature"):
        tags = _facts(signature.lower().replace(" ", "").split(";"))
        if tags.get("d", "").split(".")[-2:] != organisation:
            continue
        unsigned = [name for name in (field, "Subject") if name.lower() not in tags.get("h", "").split(":")]
        if gaps := [name for name in unsigned if headers.all(name)] + ["body"] * ("l" in tags):
            raise Unvouched(
                f"it may have been passed on and changed: it has no SPF pass for {sender}, "
                f"and its DKIM signature does not cover all of its {gaps[0]}"
            )


def _facts(words: list[str]) -> dict[str, str]:
    """Of a name that recurs, the first value."""
    return dict(word.partition("=")[::2] for word in reversed(words))


def _clauses(header: str) -> Iterator[list[str]]:
    """The words between semicolons (RFC 8601). Comments and quoted strings hold the sender's text."""
    clause, depth = [], 0
    tokens = re.finditer(r'\\.|["();]|[^\\"();]+', f"{header.lower()} ;")
    is_quoted = False
    for token in (match[0] for match in tokens):
        if token == '"' and not depth:
            is_quoted = not is_quoted
        elif is_quoted:
            clause.append(re.sub(r"[ =]", "_", token))
        elif token in "()":
            depth = max(depth + (1 if token == "(" else -1), 0)
            clause.append(" ")
        elif token == ";" and not depth:
            yield re.sub(" ?= ?", "=", " ".join("".join(clause).split())).split()
            clause = []
        elif not depth:
            clause.append(token)
    if is_quoted or depth:
        raise Unvouched("its Authentication-Results header is malformed")
