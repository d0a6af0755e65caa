"""Reads the `WORKFLOW.md` files: a task, who does it, when, and who hears of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path

from msgspec import Struct

from tieline import userfiles
from tieline.addresses import Place, is_abroad
from tieline.crew import frontmatter
from tieline.crew.cron import Schedule, zone_named
from tieline.crew.rooms import SESSIONS, room_name
from tieline.crew.shelves import Shelf, check_name, definitions_in, list_children, name_of, the_one
from tieline.durations import seconds_in
from tieline.errors import Problem
from tieline.personas import MAIN, tidy_name
from tieline.store.inbox import NOBODY


class _Input(Struct, frozen=True, forbid_unknown_fields=True):
    default: str | None = None
    description: str = ""


class _Head(Struct, frozen=True, kw_only=True):
    name: str | None = None
    description: str = ""
    persona: str = MAIN
    cron: list[str] = []
    timezone: str | None = None
    room: list[str] = []
    inputs: dict[str, str | _Input] = {}
    timeout: str = "1h"
    report_to: str = "@owner"


class Workflow(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    description: str
    persona: str
    schedule: Schedule | None
    zone: tzinfo | None
    """Of its dates and times. None is the machine's."""
    rooms: Sequence[str]
    inputs: Mapping[str, str | None]
    """Each with its default. None must be given."""
    timeout: float
    report_to: str
    task: str

    @property
    def triggers(self) -> list[str]:
        return [*([str(self.schedule)] if self.schedule else []), *self.rooms]

    def values(self, given: Mapping[str, str]) -> dict[str, str]:
        for name in given.keys() - self.inputs.keys():
            raise Problem(f"{self.name} has no input `{name}`.{userfiles.did_you_mean(name, self.inputs)}")
        values = {name: value for name, value in {**self.inputs, **given}.items() if value is not None}
        if missing := self.inputs.keys() - values.keys():
            raise Problem(f"{self.name} needs the input `{min(missing)}`: --input {min(missing)}=TEXT.")
        return values

    def filled(self, values: Mapping[str, str]) -> str:
        """In one pass, so that a value is never itself expanded."""
        return re.sub(r"\$\{([\w-]+)\}", lambda match: values.get(match[1], match[0]), self.task)


def find_files(shelves: Sequence[Shelf]) -> dict[str, list[Path]]:
    """The `WORKFLOW.md` files of each name."""
    found: dict[str, list[Path]] = {}
    for shelf in shelves:
        for path in definitions_in(shelf.root / "workflows", "WORKFLOW.md"):
            found.setdefault(name_of(path), []).append(path)
    return found


def read_all(shelves: Sequence[Shelf], sources: list[Path]) -> dict[str, Workflow | Problem]:
    """A broken file spoils no other."""
    for shelf in shelves:
        sources += [shelf.root / "workflows", *list_children(shelf.root / "workflows")]
    workflows: dict[str, Workflow | Problem] = {}
    for name, paths in find_files(shelves).items():
        sources += paths
        try:
            workflows[name] = read(the_one(paths))
        except Problem as problem:
            workflows[name] = problem
    return workflows


def read(path: Path) -> Workflow:
    head, task = frontmatter.read(path, _Head, lists=("cron", "room"))
    check_name(path, head.name)
    try:
        workflow = Workflow(
            name=name_of(path),
            path=path,
            description=" ".join(head.description.split()),
            persona=tidy_name(head.persona),
            schedule=Schedule.parse(head.cron, head.timezone) if head.cron else None,
            zone=zone_named(head.timezone) if head.timezone else None,
            rooms=[room_name(f"#{room.removeprefix('#')}") for room in userfiles.split_ids(head.room)],
            inputs={
                name: each.default if isinstance(each, _Input) else each or None
                for name, each in head.inputs.items()
            },
            timeout=_parsed("timeout", seconds_in, head.timeout),
            report_to=_parsed("report_to", _address, head.report_to.strip()),
            task=task,
        )
        _check(workflow)
    except Problem as problem:
        raise Problem(f"{path}: {problem}") from None
    return workflow


def _parsed[T](key: str, parse: Callable[[str], T], written: str) -> T:
    try:
        return parse(written)
    except Problem as problem:
        raise Problem(f"{key}: {problem}") from None


def _address(written: str) -> str:
    if written.lower() in ("none", "nobody"):
        return NOBODY
    if written.startswith("#") and not is_abroad(written):
        return room_name(written)
    return written.lower() if written.startswith(("@", "#")) else str(Place.parse(written))


def _check(workflow: Workflow) -> None:
    if not workflow.task:
        raise Problem("there is no task. Write it below the settings.")
    if not workflow.timeout:
        raise Problem("`timeout` leaves no time.")
    for room in {SESSIONS, workflow.report_to}.intersection(workflow.rooms):
        raise Problem(f"each run posts in {room}, so that room would start it again and again.")
    for name, default in workflow.inputs.items():
        if default is None and workflow.triggers:
            raise Problem(f"the input `{name}` needs a default, since `cron` and `room` give it no value.")
