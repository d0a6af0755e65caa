"""Kill tieline at random under traffic, on every bundled bridge, and judge what the outside saw."""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.chaos.judge import BREACHES, COSTS, Verdict
from tests.chaos.storm import ENROLLED, weather_each
from tests.support.bridge_roll import features_of


def table(headings, rows):
    totals = [
        "**all**",
        *(sum(each) if isinstance(each[0], int) else "" for each in [*zip(*rows, strict=True)][1:]),
    ]
    rule = ["---:" if isinstance(cell, int) else "---" for cell in rows[0]]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [headings, rule, *rows, totals])


def report(ledgers, verdicts):
    promises, costs = [], []
    for name in sorted(ledgers):
        ledger, found = ledgers[name], verdicts[name].found
        messages = sum(job.verb == "say" for job in ledger.jobs)
        load = [len(ledger.kills), ledger.faults, messages, len(ledger.jobs) - messages]
        promises.append([name, *load, *(len(found[each]) for each in BREACHES)])
        proof = ", ".join(f"`{each}`" for each in ("key", "find") if each in features_of(name))
        costs.append([name, proof or "none", *(len(found[each]) for each in COSTS)])
    first = table(["Bridge", "Kills", "Faults", "Messages", "Verbs", *BREACHES.values()], promises)
    return f"{first}\n\n{table(['Bridge', 'Proof of a send', *COSTS.values()], costs)}"


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True, help="Chooses the traffic, the faults and the kills.")
@click.option("--kills", default=1000, show_default=True, type=click.IntRange(1), help="Over all bridges.")
@click.option(
    "--bridge", "names", multiple=True, type=click.Choice(ENROLLED), help="Only this one. Repeatable."
)
@click.option("--jobs", default=6, show_default=True, type=click.IntRange(1), help="Bridges at a time.")
@click.option("--keep", is_flag=True, help="Keep the ledgers and logs of a run that passes, too.")
def main(seed, kills, names, jobs, keep):
    if sys.platform != "linux":
        raise click.ClickException("The chaos run reads Linux's process table.")
    names = sorted(set(names or ENROLLED))
    root, began = Path(tempfile.mkdtemp(prefix="tieline-chaos-")), time.monotonic()
    click.echo(f"Ledgers and logs: {root}", err=True)
    ledgers, verdicts = {}, {}
    for name, ledger in weather_each(names, seed, -(-kills // len(names)), root, jobs=jobs):
        ledgers[name], verdicts[name] = ledger, Verdict(ledger)
        click.echo(f"{name}: {'FAILED' if verdicts[name].breaches else 'passed'}", err=True)
        for rule, cases in verdicts[name].breaches.items():
            click.echo("\n".join(f"  {BREACHES[rule]}: {case}" for case in cases[:10]), err=True)
    click.echo(report(ledgers, verdicts))
    click.echo(f"\nSeed {seed}, {time.monotonic() - began:.0f} s on {os.cpu_count()} cores.")
    if any(verdict.breaches for verdict in verdicts.values()):
        sys.exit(1)
    if not keep:
        shutil.rmtree(root)


if __name__ == "__main__":
    main()
