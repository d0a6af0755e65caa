import asyncio

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tieline_protocol.framing import Decoder, Junk, decode, encode
from tieline_protocol.stream import read_lines

OBJECTS = st.dictionaries(st.text(), st.text() | st.integers() | st.none(), max_size=3)


@settings(deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(OBJECTS, max_size=4), st.integers(1, 40))
def test_objects_survive_any_chunking(objects, size):
    stream, decoder = b"".join(map(encode, objects)), Decoder()
    chunks = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert [line for chunk in chunks for line in decoder.feed(chunk)] == objects


@pytest.mark.parametrize("line", [b"Traceback", b"[1]", b'{"a":', b"\xff\xfe", b"[" * 100_000], ids=range(5))
def test_junk_costs_only_its_own_line(line):
    junk, after = Decoder().feed(line + b'\n{"a":1}\n')
    assert isinstance(junk, Junk)
    assert after == {"a": 1}


def test_blank_lines_a_byte_order_mark_and_crlf_are_harmless():
    assert list(Decoder().feed(b'\xef\xbb\xbf{"a":1}\r\n\r\n\n')) == [{"a": 1}]


def test_an_overlong_line_is_reported_once_and_at_once():
    decoder = Decoder(limit=20)
    [junk] = decoder.feed(b"x" * 21)
    assert "20 bytes" in junk.reason
    assert list(decoder.feed(b"x" * 100 + b'\n{"a":1}\n')) == [{"a": 1}]


def test_half_an_emoji_is_replaced_and_a_whole_one_kept():
    assert decode(rb'{"a":"\ud83d\ude80 \ud83d"}') == {"a": "🚀 ?"}
    assert decode(encode({"a": "\ud83d"})) == {"a": "?"}


async def test_the_last_line_needs_no_newline():
    reader = asyncio.StreamReader()
    reader.feed_data(b'{"a":1}\n{"a":2}')
    reader.feed_eof()
    assert [line async for line in read_lines(reader)] == [{"a": 1}, {"a": 2}]
