"""Taking figures, and printing them as Markdown."""

import math
import statistics
import time


def seconds(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def typical(action, *arguments, times=9):
    """The median of the seconds that it takes."""
    return statistics.median(seconds(action, *arguments) for _ in range(times))


def percentile(samples, share):
    return sorted(samples)[math.ceil(len(samples) * share / 100) - 1]


def duration(took):
    if took >= 1:
        return f"{took:.2f} s"
    return f"{took * 1000:.{0 if took >= 0.02 else 1 if took >= 0.002 else 2}f} ms"


def table(head, rows):
    """Prints each row as it comes."""
    print(f"\n| {' | '.join(head)} |\n|---|{'--:|' * (len(head) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
