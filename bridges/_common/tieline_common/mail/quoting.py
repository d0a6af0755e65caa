"""Tells what the sender typed from what their client quoted or forwarded.

Mail has no marker for this, so these are clients' habits. What is in doubt becomes context, which loses
nothing and carries no authority. Only a copy of our own mail, and a short signature, are dropped.
"""

import itertools
import re
from collections.abc import Sequence

from tieline_common.mail.fingerprints import Fingerprint, count_copied_lines
from tieline_common.mail.headers import ADDRESS

FORWARD_SUBJECT = re.compile(r"\W?(fwd?|wg|tr|rv|enc|doorst|vb|vl|pd|i|转发|轉寄|転送)\s?[:：]", re.I)
REPLY_SUBJECT = re.compile(r"(re|aw|sv|antw|odp|res|回复|答复)\s?[:：]", re.I)

_FORWARD = re.compile(
    r"-{2,} ?(forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado"
    r"|messaggio inoltrato|mensagem encaminhada|doorgestuurd bericht)\b.*--"
    r"|(begin forwarded message|anfang der weitergeleiteten nachricht|début du message \w+) ?:",
    re.I,
)
_ORIGINAL = re.compile(r"-{3,} ?(original message|ursprüngliche nachricht|message d'origine) ?-{3,}", re.I)
_SAMSUNG = r"-{8} [^-\n]{3,40} -{8}\w+ ?:"  # It leaves out line breaks.
_RUN_ON = re.compile(rf"(?<=.)(?={_SAMSUNG})|(?<=\S)(?=Sent from my (?:Galaxy|Samsung))")
_ZOHO = re.compile(rf"-{{3,}} .*\d:\d\d.*<{ADDRESS}>.*---")
_RULE = re.compile(r"_{10,}|-{10,}|-{3,} ?\w[\w ']+-{3,}")
_FIELD = re.compile(r"\*?([^\W\d][\w -]{0,20}?) ?[:：]\*?(?:\s|(?<=：)|$)")
_FROM_FIELDS = {"from", "von", "de", "da", "van", "från", "fra", "od", "от", "发件人", "差出人"}
_GMX_FIELDS = {"gesendet", "sent", "envoyé"}
_OPENER = re.compile(r"(On|Am|Le|El|Il|Op|Em|Den|På|W dniu) .*\d")
_WROTE = re.compile(r"\b(wrote|writes|schrieb|a écrit|escribió|ha scritto|schreef|escreveu|skrev|napisał)\b")
_TIME = re.compile(r"\d[:.]\d\d|\b20\d\d\b")
_BRACKETED = re.compile(f"< ?{ADDRESS}>")
_TAGLINE = re.compile(
    r"(Sent from (my|Mail for|Outlook|Yahoo|Proton)|Sent with Proton|Get Outlook for|Envoyé de mon)"
    r"( [\w.]+){1,4}( ?[<(]http\S+)?|Von meinem \w+ gesendet"
)
_LONGEST_MARKER = 300
_MARKER_LINES = 12
_SHORT_SIGNATURE = 8  # Lines.


def split(
    body: str, *, is_forward: bool, our_address: str | None, our_text: Fingerprint | None = None
) -> tuple[str, list[str]]:
    """The typed text, and the passages of context.

    Give `our_address` if the mail answers one of ours, and `our_text` if that mail's text is known.
    """
    lines = [part for line in body.replace("\r\n", "\n").split("\n") for part in _unglued(line)]
    if is_forward:  # With nothing to show where the sender's own words end, there are none.
        bare = [line.lstrip("> ") for line in lines]
        cut = next((at for at in range(len(lines)) if _begins_a_copy(bare, at)), 0)
    else:
        # Below words that were typed above someone else's mail, even unmarked lines may be that person's.
        top = next((at for at, line in enumerate(lines) if line.strip()), 0)
        cuts = (
            at
            for at in range(len(lines))
            if _begins_a_copy(lines, at) or _begins_history(lines, at, at > top and not our_address)
        )
        cut = next(cuts, len(lines))
    typed, quotes, last = _pull_quotes(lines[:cut])
    history = [*last, *lines[cut:]]
    if not is_forward and our_address and _is_our_mail(history, our_address):
        history = []
        has_text_above = any(map(str.strip, _cut_signature(typed)[0]))
        below = _find_lines_below_copy(lines[cut:], our_text)
        if below is None:  # The sender may have typed inside the copy.
            history = lines[cut:] if our_text or not has_text_above else []
        elif has_text_above:  # A server's footer would spoil a short answer such as "1".
            history = _cut_signature(below)[0]
        else:
            typed, more_quotes, history = _pull_quotes(below)
            quotes += more_quotes
    typed, signature = _cut_signature(typed)
    passages = ("\n".join(passage).strip() for passage in (*quotes, signature, history))
    return "\n".join(typed).strip("\n").rstrip(), [passage for passage in passages if passage]


def is_borrowed(subject: str, context: Sequence[str]) -> bool:
    """Whether a subject is another mail's: behind `Re:`, or behind any word if the context repeats it."""
    _, colon, rest = subject.rpartition(":" if ":" in subject else "：")
    is_repeated = colon and any(rest.strip()[:20] in passage for passage in context)
    return bool(is_repeated or REPLY_SUBJECT.match(subject))


def _unglued(line: str) -> list[str]:
    return [line] if line.startswith(">") else _RUN_ON.split(line)


def _marker(line: str) -> str:
    """The ends of a long line, since a stranger chooses the length of the name in its middle."""
    line, half = line.strip(), _LONGEST_MARKER // 2
    return line if len(line) <= _LONGEST_MARKER else f"{line[:half]} … {line[-half:]}"


def _below(lines: Sequence[str], at: int) -> list[str]:
    return [_marker(line) for line in lines[at + 1 : at + _MARKER_LINES] if line.strip()]


def _begins_a_copy(lines: Sequence[str], at: int) -> bool:
    """Whether another mail starts here, under a divider or with its headers."""
    line = _marker(lines[at])
    if any(divider.fullmatch(line) for divider in (_FORWARD, _ORIGINAL, _ZOHO)) or re.match(_SAMSUNG, line):
        return True
    if _RULE.fullmatch(line):
        return _is_header_block(_below(lines, at))
    return bool(_FIELD.match(line)) and _is_header_block([line, *_below(lines, at)])


def _begins_history(lines: Sequence[str], at: int, even_if_marked: bool) -> bool:
    """An `On DATE, NAME wrote:` with no quote marks below it, as Yahoo writes it."""
    line, end = _marker(lines[at]), at + 1
    if line.startswith(">") or not _TIME.search(line):
        return False
    if is_opener := _OPENER.match(line):  # Clients wrap it.
        for more in map(_marker, lines[end : at + _MARKER_LINES]):
            if line.endswith(":") or not more or (_OPENER.match(more) and _TIME.search(more)):
                break
            line, end = f"{line} {more}", end + 1
    names_writer = (is_opener and _WROTE.search(line)) or _BRACKETED.search(line)
    if not (names_writer and line.endswith((":", "："))):
        return False
    below = next(filter(str.strip, lines[end : end + _MARKER_LINES]), "")
    return even_if_marked or not below.startswith(">")


def _is_header_block(lines: Sequence[str]) -> bool:
    """Outlook's `From:`, `Sent:`, `To:` and `Subject:`, in any language. GMX puts the time first."""
    fields = [line for line in lines if _FIELD.match(line) and not line.lstrip("*")[0].islower()]
    if len(fields) < 3 or fields[0] != lines[0] or not any(map(_TIME.search, fields)):
        return False
    first, second = (re.split(" ?[:：]", line)[0].strip("*").lower() for line in fields[:2])
    if second in _FROM_FIELDS:  # The block starts there, and the line above may be a typed one.
        return first in _GMX_FIELDS
    return first in _FROM_FIELDS or bool(_BRACKETED.search(lines[0]))


def _pull_quotes(lines: Sequence[str]) -> tuple[list[str], list[list[str]], list[str]]:
    """The typed lines; each quote that typed lines follow; and the quote that ends the mail."""
    typed: list[str] = []
    quotes: list[list[str]] = []
    fences = [at for at, line in enumerate(lines) if line.startswith("```")]
    code = {at for start, end in zip(fences[::2], fences[1::2], strict=False) for at in range(start, end)}
    resumed = 0
    runs = itertools.groupby(enumerate(lines), lambda pair: pair[1].startswith(">") and pair[0] not in code)
    for is_quoted, pairs in runs:
        run = [line for _, line in pairs]
        attribution = _pop_attribution(typed) if is_quoted else []
        if attribution or (is_quoted and not all(line.startswith(">>> ") for line in run)):  # Or Python's.
            quotes.append(attribution + run)
            resumed = len(typed)
        else:
            typed += run
    is_last = quotes and not any(map(str.strip, _cut_signature(typed[resumed:])[0]))
    return typed, *((quotes[:-1], quotes[-1]) if is_last else (quotes, []))


def _pop_attribution(typed: list[str]) -> list[str]:
    """Take the `On DATE, NAME wrote:` that comes before a quote. Clients wrap it once."""
    while typed[-2:] and not "".join(typed[-2:]).strip():
        typed.pop()
    end = len(typed) - (not "".join(typed[-1:]).strip())
    if end < 1:
        return []
    start, last = end - 1, _marker(typed[end - 1])
    before = _marker(typed[start - 1]) if start else ""
    if not _OPENER.match(last) and (before.endswith("<") or (_OPENER.match(before) and _TIME.search(before))):
        start, last = start - 1, f"{before} {last}"
    if not _is_attribution(last):
        return []
    attribution, typed[start:] = typed[start:], []
    return attribution


def _is_attribution(line: str) -> bool:
    signs = (_WROTE.search(line), _TIME.search(line), re.search(ADDRESS, line))
    is_short = len(line.split()) <= 4
    return line.endswith((":", "：")) and sum(map(bool, signs)) >= (1 if signs[0] and is_short else 2)


def _is_our_mail(history: Sequence[str], address: str) -> bool:
    """A quote with no sign of where it is from may be something that the sender pasted."""
    if any(_FORWARD.fullmatch(_marker(line)) for line in history):
        return False
    opening = [_marker(line).lstrip("> ") for line in history[:8] if line.strip("> ")]
    source = " ".join(opening[:2])
    if named := re.search(ADDRESS, source):
        return named[0].lower() == address
    return any(map(_is_attribution, (source, *opening[:1]))) or _is_header_block(opening[1:] or opening)


def _find_lines_below_copy(lines: Sequence[str], our_text: Fingerprint | None) -> list[str] | None:
    """`lines` start with the headers of a copy of our mail. Return None if its end cannot be found.

    No line of the copy may be returned: the agent wrote it, and it would get the sender's authority.
    """
    for start in range(1, min(len(lines), _MARKER_LINES) + 1):
        if our_text and (line_count := count_copied_lines(lines[start:], our_text)):
            return list(lines[start + line_count :])
        line = _marker(lines[start]) if start < len(lines) else ""
        if line and not _FIELD.match(line):
            break
    return None


def _cut_signature(lines: list[str]) -> tuple[list[str], list[str]]:
    """The lines above the signature, and the signature unless it is surely only that."""
    cut = next((at for at in reversed(range(len(lines))) if lines[at].rstrip() == "--"), len(lines))
    signature = [line for line in lines[cut + 1 :] if line.strip()]
    is_standard = lines[cut : cut + 1] == ["-- "]
    has_name = signature and len(signature[0].split()) <= 4
    if not (is_standard or has_name) or any(line.startswith("```") for line in signature):
        cut, signature = len(lines), []
    above = lines[:cut]
    while above and (not above[-1].strip() or _TAGLINE.fullmatch(_marker(above[-1]))):
        above.pop()
    return above, [] if is_standard and len(signature) <= _SHORT_SIGNATURE else signature
