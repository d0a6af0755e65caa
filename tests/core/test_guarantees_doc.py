import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_guarantee_names_a_test_that_exists_and_stars_the_long_ones():
    is_real = {
        name: "real" in path.relative_to(ROOT).parts
        for path in (ROOT / "tests").rglob("test_*.py")
        for name in re.findall(r"^(?:async def |def )?([Tt]est\w+)", path.read_text(), re.MULTILINE)
    }
    named = re.findall(r"`([Tt]est[A-Z_]\w+)`(\*?)", (ROOT / "docs/guarantees.md").read_text())
    assert len(named) > 50
    assert [name for name, star in named if is_real.get(name) != bool(star)] == []
