"""docs/settings.md is held to the types."""

import json
import re
from pathlib import Path

import pytest
from msgspec.structs import asdict

from tieline.home import Home
from tieline.settings import ChannelSettings, Limits, Settings, read_settings

PAGE = (Path(__file__).parents[2] / "docs/settings.md").read_text()


def section(title):
    return re.split(r"\n##+ ", PAGE.partition(f"# {title}\n")[2])[0]


@pytest.mark.parametrize(
    ("title", "kind"),
    [("`tieline.toml`", Settings), ("`[channels.NAME]`", ChannelSettings), ("`[limits]`", Limits)],
)
def test_every_key_has_a_row_with_its_default(title, kind):
    rows = re.findall(r"^\| `(\w+)` \| (?:-|`(.+?)`) \|", section(title), re.MULTILINE)
    defaults = {key: value for key, value in asdict(kind()).items() if key not in ("channels", "limits")}
    assert {key: json.loads(default or "null") for key, default in rows} == defaults


def test_the_example_is_valid(tmp_path):
    (tmp_path / "tieline.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    assert read_settings(Home(tmp_path)).limits.turns == 4


def test_every_part_of_the_home_has_a_row(tmp_path):
    listed = re.findall(r"`([\w.]+)/?`", section("The home"))
    assert {path.name for path in vars(Home(tmp_path)).values() if path != tmp_path} <= set(listed)
