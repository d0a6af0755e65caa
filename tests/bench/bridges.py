"""Each bundled bridge that has a fake platform, together with the core."""

from tests.bench.figures import duration, percentile, seconds, table
from tests.bench.stage import Stage
from tests.support.bridge_roll import NAMES, fake_of

MESSAGES = 20


def row(name):
    with Stage(name) as stage:
        start = seconds(stage.start)
        stage.converse(2)
        trips, cpu = stage.converse(MESSAGES)
        return name, *map(duration, [start, percentile(trips, 50), max(trips), cpu]), stage.memory()


if __name__ == "__main__":
    head = ["Bridge", "Start", "Round trip, p50", f"Slowest of {MESSAGES}", "CPU per message", "Memory"]
    table(head, map(row, filter(fake_of, NAMES)))
