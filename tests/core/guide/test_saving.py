import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tieline.errors import Problem
from tieline.guide.saving import save_settings, save_variables
from tieline.home import Home
from tieline.settings import read_env_file, read_settings


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_any_value_comes_back_as_it_was(home, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    awkward = st.sampled_from([*"'\"\\#$ \t\r\n=`n{}", "\ufeff", "\u2028", "\x85"])

    @given(st.text(awkward | st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
    def round_trip(value):
        save_variables(home, {"A": value, "B": "after"})
        assert read_env_file(home) == {"A": value, "B": "after"}

    round_trip()


def test_the_users_other_lines_stay(home):
    home.env.write_text("# Mine\nKEEP = 'a b'\n\nexport A=\"x # y\"  # why\nB=1\nB=2\nGONE=1\nLAST=z")
    save_variables(home, {"A": "new", "B": "$3", "C": "4", "GONE": "", "KEEP": "a b"})
    assert home.env.read_text() == (
        "# Mine\nKEEP = 'a b'\n\nexport A=new  # why\nB='$3'\nB='$3'\nGONE=''\nLAST=z\nC=4\n"
    )


def test_a_linked_file_stays_linked_and_becomes_private(home):
    (real := home.root / "real.env").write_text("A=1\n")
    home.env.symlink_to(real)
    save_variables(home, {"A": "2"})
    assert home.env.is_symlink() and real.read_text() == "A=2\n" and real.stat().st_mode & 0o777 == 0o600


def test_an_interrupted_save_leaves_the_old_file_and_no_draft(home, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    home.env.write_text("A=1\n")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_variables(home, {"A": "2"})
    assert list(home.root.iterdir()) == [home.env] and home.env.read_text() == "A=1\n"


def test_a_broken_file_is_not_written_over(home):
    home.env.write_text("A=1\nnot a line\n")
    with pytest.raises(Problem, match="line 2"):
        save_variables(home, {"A": "2"})
    assert home.env.read_text() == "A=1\nnot a line\n"


def test_settings_keep_their_comments_and_tables(home):
    home.settings.write_text('# Mine\nagent = "pi"  # why\n\n[limits]\nturns = 2  # few\n')
    save_settings(home, {"agent": "codex", "cwd": '/a "b"\\c'})
    settings = read_settings(home)
    assert (settings.agent, settings.cwd, settings.limits.turns) == ("codex", '/a "b"\\c', 2)
    assert all(comment in home.settings.read_text() for comment in ("# Mine", "# why", "# few"))
