import pytest

from tieline_common.catchup import Positions
from tieline_protocol.cursor import Cursor


@pytest.fixture
def restart(tmp_path):
    return lambda: Positions(Cursor(tmp_path / "cursor.json"))


def test_only_the_first_start_skips_history(restart):
    restart().begin(100)
    restart().begin(200)
    assert restart().after("a") == 100


def test_chats_and_followed_threads_move_apart_and_only_forward(restart):
    (positions := restart()).begin(100)
    positions.follow("a", "t", 110)
    for step in [(130, "a"), (120, "a"), (140, "a", "t"), (150, "a", "unfollowed")]:
        positions.advance(*step)
    positions = restart()
    assert [positions.after(*place) for place in (["a"], ["a", "t"], ["b"])] == [130, 140, 100]
    assert positions.threads("a") == ["t"]
    positions.caught_up(135)
    assert [restart().after(*place) for place in (["a"], ["a", "t"], ["b"])] == [135, 140, 135]


def test_the_quietest_thread_makes_room(restart, monkeypatch):
    monkeypatch.setattr("tieline_common.catchup._MOST_THREADS", 2)
    (positions := restart()).begin(0)
    positions.follow("a", "busy", 1)
    positions.follow("a", "quiet", 2)
    positions.advance(3, "a", "busy")
    positions.follow("a", "new", 4)
    assert restart().threads("a") == ["busy", "new"]
