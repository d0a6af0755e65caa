import time

import pytest

from tieline import stamps


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads the one file in a folder, as if long after it was written."""
    reading, real = stamps.Reading(), time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + read.lead)

    def look(sources):
        read.count += 1
        sources += [tmp_path, *tmp_path.iterdir()]
        return [path.read_text() for path in tmp_path.iterdir()]

    def read(terms=None):
        return reading.get(terms, look)

    read.count, read.lead = 0, 3600 * 10**9
    return read


def test_files_are_read_again_only_when_they_or_the_terms_change(read, tmp_path):
    (file := tmp_path / "note").write_text("one")
    assert read() == read() == ["one"] and read.count == 1
    file.write_text("three")
    assert read() == read("other terms") == ["three"] and read.count == 3
    file.unlink()
    assert read("other terms") == []


def test_what_was_just_written_is_not_trusted_to_show_its_next_change(read, tmp_path, monkeypatch):
    (file := tmp_path / "note").write_text("one")
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns)
    assert read() == read() and read.count == 2


def test_a_time_in_whole_seconds_stays_fresh_for_longer():
    second = 1_700_000_000 * 10**9
    assert stamps.is_fresh({"coarse": (second, 1, 1)}, second + 10**9)
    assert not stamps.is_fresh({"fine": (second + 1, 1, 1)}, second + 10**9)
