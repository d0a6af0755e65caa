"""Cron expressions in a time zone. A time that the clocks skip or repeat ticks once."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from msgspec import Struct

from tieline import userfiles
from tieline.errors import Problem

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Schedule(Struct, frozen=True):
    expressions: Sequence[str]
    timezone: str | None
    """None is the machine's."""

    @classmethod
    def parse(cls, expressions: Sequence[str], timezone: str | None) -> Self:
        tidy = [_NICKNAMES.get(each.strip().lower()) or " ".join(each.split()) for each in expressions]
        for expression in tidy:
            try:
                next(CronSim(expression, datetime.now(UTC)))
            except (CronSimError, StopIteration, ValueError) as error:
                raise Problem(
                    f"cron: {expression[:60]!r}: {str(error).lower() or 'that never comes'}. "
                    "Write MINUTE HOUR DAY MONTH WEEKDAY, like `0 9 * * mon-fri`."
                ) from None
        zone_named(timezone)
        return cls(tidy, timezone)

    def __str__(self) -> str:
        return "; ".join(self.expressions) + (f" ({self.timezone})" if self.timezone else "")

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, zone_named(self.timezone))

    def after(self, moment: float) -> float:
        return min(
            next(
                tick
                for each in CronSim(expression, self.local(moment))
                if (tick := each.timestamp()) > moment
            )
            for expression in self.expressions
        )

    def due(self, since: float, now: float) -> float | None:
        """The last tick after `since` that has come."""
        if (first := self.after(since)) > now:
            return None
        start = self.local(int(now) + 1)
        lasts = (next(CronSim(each, start, reverse=True)).timestamp() for each in self.expressions)
        return max([first, *(last for last in lasts if last <= now)])


def zone_named(name: str | None) -> tzinfo:
    """None is the machine's."""
    try:
        return ZoneInfo(name) if name else _machine_zone()
    except KeyError, ValueError, OSError:
        hint = userfiles.did_you_mean(name or "", available_timezones()) or " Name one like Europe/Berlin."
        raise Problem(f"timezone: `{name or os.environ.get('TZ')}` is not a known zone.{hint}") from None


def _machine_zone() -> tzinfo:
    name = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    if not name.startswith("/"):
        return ZoneInfo(name)
    if not os.path.exists(name):
        return UTC
    with open(name, "rb") as file:
        return ZoneInfo.from_file(file)
