"""Keeps the values of secret variables out of any text, in each form that a reader could see them."""

import binascii
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from tieline_protocol.secret_values import find_random_segments, find_secrets, is_secret
from tieline_protocol.text_views import (
    blank_zero_width,
    decode_escapes,
    iterate_views,
    map_normalized_indexes,
    normalize_view,
)

__all__ = ["Redactor", "is_secret"]

_MIN_SUBSTRING_LENGTH = 6  # A shorter secret matches only as a whole word.
_MIN_TRUNCATED_LENGTH = 12
_MIN_ENCODED_LENGTH = 8
_MIN_WITHHELD_LENGTH = 4
_GRAM_LENGTH = 8
_MIN_FRAGMENT_LENGTH = 2 * _GRAM_LENGTH - 1  # The shortest that always covers an aligned gram.
_CHUNK_BYTES, _CHUNK_OVERLAP_BYTES = 1 << 18, 1 << 14
_INLINE_MARKUP = rb"(?:\0*+[*_~`\\\[\]|]){0,8}?\0*+"
_MAX_ESCAPE_LENGTH = 64
_ESCAPE_START = re.compile(rb"[%&\\][\w#;%\\]*+\Z")
# A PEM header, then lines of base64, which may be quoted, indented, in a diff or in a JSON string.
_PRIVATE_KEY_BODY = re.compile(
    r"(BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5})"
    r"(?:[\w+-]{1,20}+: [^\n\\]{0,100}+|[\s>+-]|\\[rn]){0,100}+[A-Za-z0-9+/]{40,}+=*+"
    r"(?:(?:\s|\\[rn]|>|-(?!-)){1,20}+[A-Za-z0-9+/=]++(?=\r?\n|\\[rn]|\Z))*+"
)
_DELIMITER_RUN = re.compile(rb"\*+|`+|~+")


class _Span(NamedTuple):
    start: int
    end: int
    secret: _Secret


class _Secret:
    """A value that matches whole or truncated, with inline markup between its characters."""

    def __init__(self, name: str, value: str) -> None:
        self.label = f"[{name}]".encode(errors="surrogatepass")
        self.value = blank_zero_width(value.encode(errors="surrogatepass")).replace(b"\0", b"")
        self._characters = re.findall(rb"[\xc0-\xff][\x80-\xbf]*|\s+|.", self.value)
        self._required_count = max(_MIN_TRUNCATED_LENGTH, len(self._characters) // 2)
        if "://" in value:  # The start of a URL is public.
            self._required_count = len(self._characters)
        self.normalized_prefix = normalize_view(b"".join(self._characters[: self._required_count]))

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        first, *rest = (rb"[\s+]\s*+" if each.isspace() else _escape_bytes(each) for each in self._characters)
        steps = [b"(?>%s%s)" % (_INLINE_MARKUP, each) for each in rest]
        required, optional = steps[: self._required_count - 1], steps[self._required_count - 1 :]
        pattern = b"".join([first, *required, *(rb"(?:%s|(?=\xe2\x80\xa6|\Z))" % each for each in optional)])
        if len(self._characters) < _MIN_SUBSTRING_LENGTH:
            pattern = rb"(?<![A-Za-z0-9])%s(?![A-Za-z0-9])" % pattern
        return re.compile(pattern)


class _Needle(NamedTuple):
    """Normalized text, of which any `min_length` consecutive characters match."""

    text: bytes
    min_length: int
    secret: _Secret


class Redactor:
    """Replaces each known secret with the name of its variable, in time linear in the text."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str, bool]] = set()
        self._secrets: dict[str, _Secret] = {}
        self._grams: dict[int, list[tuple[_Needle, int]]] = {}
        self._short_needles: list[_Needle] = []
        self._legacy_encodings: list[bytes] = []
        self._prefixes: set[bytes] = set()

    def learn(self, variables: Mapping[str, str], rename_env: Mapping[str, str] = frozendict()) -> None:
        """Learn a channel's variables. One with a credential's name is a secret whatever its value.

        `rename_env` is the manifest's: a renamed variable is also judged by the name that the bridge reads.
        """
        original_names = {new_name: name for name, new_name in rename_env.items()}
        for name, value in variables.items():
            for alias in (name, original_names.get(name, name)):
                self._learn_variable(name, alias, value, is_credential=True)

    def learn_environment(self, variables: Mapping[str, str]) -> None:
        """Learn any other variables. An ordinary word, number or identifier is not a secret."""
        for name, value in variables.items():
            self._learn_variable(name, name, value, is_credential=False)

    def __call__(self, text: str) -> str:
        if "PRIVATE KEY" in text:
            text = _PRIVATE_KEY_BODY.sub(r"\1\n[private key]", text)
        if not self._secrets:
            return text
        source = text.encode(errors="surrogatepass")
        spans = sorted(self._find_spans(source), key=lambda span: (span.start, -span.end))
        if not spans:
            return text
        merged = [spans[0]]
        for span in spans:
            if span.start >= merged[-1].end:
                merged.append(span)
            elif span.end > merged[-1].end:
                merged[-1] = merged[-1]._replace(end=span.end)
        pieces, offset = [], 0
        for start, end, secret in merged:
            pieces += [
                source[offset:start],
                secret.label,
                _find_unpaired_delimiters(source[start:end], secret),
            ]
            offset = end
        return (b"".join(pieces) + source[offset:]).decode(errors="surrogatepass")

    def redact_stream(self, text: str) -> str:
        """Redact a `text` that is still growing, and withhold a last word that may begin a secret."""
        text = self(text)
        last_word = "".join(text[-200:].split()[-1:])
        normalized = normalize_view(last_word.encode(errors="surrogatepass"))
        if any(normalized[index:] in self._prefixes for index in range(len(normalized))):
            return text.rstrip().removesuffix(last_word) + "…"
        return text

    def contains_secret(self, content: bytes) -> bool:
        """Whether a file's `content` has a secret, in UTF-8, UTF-16, UTF-32 or Latin-1."""
        if not self._secrets:
            return False
        # Chunks bound the memory, and the time for which one call holds the GIL.
        chunks = (
            content[offset : offset + _CHUNK_BYTES + _CHUNK_OVERLAP_BYTES].replace(b"\0", b"")
            for offset in range(0, len(content), _CHUNK_BYTES)
        )
        return any(
            any(self._find_spans(chunk)) or any(each in chunk for each in self._legacy_encodings)
            for chunk in chunks
        )

    def _learn_variable(self, name: str, alias: str, value: str, *, is_credential: bool) -> None:
        if (key := (alias, value, is_credential)) in self._seen:
            return
        self._seen.add(key)
        for found in find_secrets(alias, value, is_credential=is_credential):
            self._add_secret(name, found)
            # Unescaping a text also decodes whatever looks like an escape in the secret itself.
            if unescaped := decode_escapes(found.encode(errors="surrogatepass")).replace(b"\0", b""):
                self._add_secret(name, unescaped.decode(errors="replace"))
            if found.count(" ") == 3:  # An app password is shown in four groups, and works without spaces.
                self._add_secret(name, found.replace(" ", ""))

    def _add_secret(self, name: str, value: str) -> None:
        if value in self._secrets or not (secret := _Secret(name, value)).value:
            return
        self._secrets = self._secrets | {value: secret}  # A thread may be iterating over the old one.
        if not value.isascii():
            encodings = (value.encode(codec, "replace") for codec in ("utf-16-le", "utf-16-be", "cp1252"))
            self._legacy_encodings += [each.replace(b"\0", b"") for each in encodings if b"??" not in each]
        for encoded in _encode_binary(secret.value):
            self._add_needle(_Needle(encoded, len(encoded), secret))
        segments = [segment.encode() for segment in find_random_segments(value)]
        for segment in segments:
            normalized = normalize_view(segment)
            self._add_needle(_Needle(normalized, min(len(normalized), _MIN_FRAGMENT_LENGTH), secret))
            for encoded in _encode_binary(segment):
                self._add_needle(_Needle(encoded, min(len(encoded), 2 * _MIN_FRAGMENT_LENGTH), secret))
        for start in map(normalize_view, segments or [secret.value]):
            self._prefixes.update(start[:end] for end in range(_MIN_WITHHELD_LENGTH, min(len(start), 64)))

    def _add_needle(self, needle: _Needle) -> None:
        if needle.min_length >= _MIN_FRAGMENT_LENGTH:
            for index in range(len(needle.text) - _GRAM_LENGTH + 1):
                gram = int.from_bytes(needle.text[index : index + _GRAM_LENGTH], sys.byteorder)
                self._grams.setdefault(gram, []).append((needle, index))
        elif needle.min_length >= _MIN_ENCODED_LENGTH:
            self._short_needles.append(needle)

    def _find_spans(self, source: bytes) -> Iterator[_Span]:
        for view in iterate_views(source):
            normalized = normalize_view(view)
            if candidates := [
                each for each in self._secrets.values() if each.normalized_prefix in normalized
            ]:
                visible = blank_zero_width(view)
                for secret in candidates:
                    for match in secret.pattern.finditer(visible):
                        yield _widen_span(source, view, _Span(*match.span(), secret))
            if spans := list(self._find_needles(normalized)):
                indexes = (index for span in spans for index in (span.start, span.end - 1))
                offsets = map_normalized_indexes(view, indexes)
                for start, end, secret in spans:
                    yield _widen_span(source, view, _Span(offsets[start], offsets[end - 1] + 1, secret))

    def _find_needles(self, normalized: bytes) -> Iterator[_Span]:
        """Look up every aligned gram of `normalized`, which costs the same for any number of needles."""
        for needle in self._short_needles:
            index = -1
            while (index := normalized.find(needle.text, index + 1)) >= 0:
                yield _Span(index, index + len(needle.text), needle.secret)
        grams = memoryview(normalized)[: len(normalized) - len(normalized) % _GRAM_LENGTH].cast("Q")
        if self._grams.keys().isdisjoint(grams):
            return
        matched_ends: dict[_Needle, int] = {}
        for gram_index, gram in enumerate(grams):
            for needle, needle_index in self._grams.get(gram, ()):
                index = gram_index * _GRAM_LENGTH
                if index + _GRAM_LENGTH <= matched_ends.get(needle, 0):
                    continue
                start, end = _extend_match(normalized, index, needle.text, needle_index)
                if end - start >= needle.min_length:
                    matched_ends[needle] = end
                    yield _Span(start, end, needle.secret)


def _escape_bytes(character: bytes) -> bytes:
    """Return a pattern for one UTF-8 `character`. Percent-encoding leaves padding between its bytes."""
    return rb"\0*+".join(re.escape(bytes([byte])) for byte in character)


def _encode_binary(data: bytes) -> Iterator[bytes]:
    """Yield the normalized hex of `data`, and the part of its base64 that is fixed at each alignment."""
    if len(data) < _MIN_SUBSTRING_LENGTH:
        return
    yield binascii.hexlify(data)
    for shift, first_index in enumerate((0, 2, 3)):
        encoded = binascii.b2a_base64(bytes(shift) + data)
        yield normalize_view(encoded[first_index : (shift + len(data)) * 4 // 3])


def _extend_match(text: bytes, text_index: int, needle: bytes, needle_index: int) -> tuple[int, int]:
    """Return the range of `text` around `text_index` that equals `needle` around `needle_index`."""
    shift = text_index - needle_index
    if shift >= 0 and text.startswith(needle, shift):
        return shift, shift + len(needle)
    start, end = text_index, text_index + _GRAM_LENGTH
    while start > max(shift, 0) and text[start - 1] == needle[start - 1 - shift]:
        start -= 1
    while end < min(len(text), shift + len(needle)) and text[end] == needle[end - shift]:
        end += 1
    return start, end


def _widen_span(source: bytes, view: bytes, span: _Span) -> _Span:
    """If `span` begins with a decoded escape, include the padding that stands for the rest of that escape."""
    preceding = view[max(0, span.start - _MAX_ESCAPE_LENGTH) : span.start]
    padding_start = span.start - (len(preceding) - len(preceding.rstrip(b"\0")))
    escape = _ESCAPE_START.search(source, padding_start, span.start)
    return span._replace(start=escape.start()) if escape else span


def _find_unpaired_delimiters(matched: bytes, secret: _Secret) -> bytes:
    """Return the Markdown delimiters in `matched` whose pair lies outside it."""
    runs = Counter(_DELIMITER_RUN.findall(matched))
    return b"".join(run for run, count in runs.items() if count % 2 and run[:1] not in secret.value)
