"""`tieline doctor`."""

import json
import re
import sys

import click

from tieline import logs
from tieline.cli.options import home_option, json_option
from tieline.control import client
from tieline.errors import Problem
from tieline.health.files import check_files
from tieline.health.finding import Finding
from tieline.home import Home
from tieline.terminal.text import printable, wrapped

_MARKS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "fail": ("✗", "red")}
_SUBJECT_WIDTH = 13
_FENCE_OR_GAP = re.compile(r"`{3,}\w*|\s*")


@click.command()
@home_option
@json_option
def doctor(home: Home, as_json: bool) -> None:
    """Check the home, the agent and each channel, and give the fix.

    The agent is asked one short question, and allowed no tool. No waiting message is consumed.
    """
    show = (lambda _: None) if as_json else _show
    findings = check_files(home)
    show(findings)
    findings += (rest := _diagnose(home, findings))
    show(rest)
    failures = sum(finding.level == "fail" for finding in findings)
    if as_json:
        click.echo(json.dumps([finding._asdict() for finding in findings], indent=2))
    else:
        click.echo(
            "\nFix what is marked ✗, then run `tieline doctor` again." if failures else "\nNothing is broken."
        )
    sys.exit(bool(failures))


def _diagnose(home: Home, so_far: list[Finding]) -> list[Finding]:
    if any(finding.level == "fail" for finding in so_far):
        return [Finding("note", "the rest", "The agent and the channels are checked once that is fixed.")]
    logs.configure(home, console=False)
    try:
        return [Finding(**each) for each in client.call(home, "diagnose", {}).data]
    except Problem as problem:
        return [Finding("fail", "gateway", str(problem))]


def _show(findings: list[Finding]) -> None:
    for level, subject, text in findings:
        mark, colour = _MARKS[level]
        lines = [line for line in printable(text).split("\n") if not _FENCE_OR_GAP.fullmatch(line)]
        body = wrapped("\n".join(lines), _SUBJECT_WIDTH + 3)
        click.echo(f"{click.style(mark, fg=colour)} {printable(subject):{_SUBJECT_WIDTH}} {body}")
