"""Calendar alerts as wakes.

A server pushes an alert once and never replays it, and some push none. So alerts are also worked out from
the events. Both ways give an alert the same id, which is how the core runs it once.
"""

import time
from collections.abc import Iterator

from api import Api
from isodate import parse_duration

from tieline_common.failures import UNREADABLE
from tieline_common.times import seconds, timestamp
from tieline_protocol.events import Message
from tieline_protocol.framing import Json
from tieline_protocol.kit import log

_DAY = 24 * 3600
_REACH = 32 * _DAY  # How far an alert may lie from its event, and how far back downtime is made up for.
_PROPERTIES = [
    *("uid", "recurrenceId", "calendarIds", "title", "description", "start", "timeZone", "duration"),
    *("showWithoutTime", "status", "isDraft", "alerts", "useDefaultAlerts"),
]


class Alerts:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.works = True
        self._known: object = None
        self._timetable: list[tuple[float, Message]] = []

    @property
    def next_time(self) -> float:
        return self._timetable[0][0] if self._timetable and self.works else float("inf")

    async def due(self, since: float, now: float) -> list[Message]:
        calendars = await self._api.invoke("Calendar/get", ids=None)
        events = await self._api.invoke("CalendarEvent/get", ids=[])
        if (known := (calendars["state"], events["state"], now // _DAY)) != self._known:
            await self._plan(max(since, now - _REACH), now, calendars["list"])
            self._known = known
        self.works = True
        due = [wake for at, wake in self._timetable if at <= now]
        del self._timetable[: len(due)]
        return due

    async def pushed(self, alert: Json) -> list[Message]:
        """The wake for a `CalendarAlert`, which names the series and not the occurrence."""
        start = alert.get("recurrenceId")
        occurrence = {"recurrenceId": start, "start": start} if start else {}
        events = self._api.get("CalendarEvent", [alert["calendarEventId"]], properties=_PROPERTIES)
        return [_wake(event | occurrence, alert["alertId"], time.time()) async for event in events]

    async def _plan(self, since: float, now: float, calendars: list[Json]) -> None:
        window = {
            "after": timestamp(since - _REACH).rstrip("Z"),
            "before": timestamp(now + _REACH).rstrip("Z"),
        }
        ids = await self._api.query("CalendarEvent", filter=window, expandRecurrences=True)
        subscribed = [calendar for calendar in calendars if calendar.get("isSubscribed", True)]
        timetable: list[tuple[float, Message]] = []
        async for event in self._api.get("CalendarEvent", ids, properties=[*_PROPERTIES, "utcStart"]):
            try:
                timetable += [(at, _wake(event, name, at)) for name, at in _times(event, subscribed)]
            except UNREADABLE as error:  # Anyone can send an odd invitation.
                log.warning("skipped a calendar event: %r", error)
        self._timetable = sorted((each for each in timetable if each[0] > since), key=lambda each: each[0])


def _times(event: Json, subscribed: list[Json]) -> Iterator[tuple[str, float]]:
    """Each alert of one occurrence that a client should show, and when."""
    calendars = [calendar for calendar in subscribed if calendar["id"] in event["calendarIds"]]
    if not calendars or event.get("isDraft") or event.get("status") == "cancelled":
        return
    own = alerts = event.get("alerts") or {}
    if event.get("useDefaultAlerts"):
        defaults = "defaultAlertsWithoutTime" if event.get("showWithoutTime") else "defaultAlertsWithTime"
        alerts = {name: alert for name, alert in own.items() if alert.get("relatedTo")}  # Snoozes.
        for calendar in calendars:
            alerts |= calendar.get(defaults) or {}
    # An event with no time zone happens by this machine's clock.
    start = seconds(event["utcStart"] if event.get("timeZone") else event["start"])
    for name, alert in alerts.items():
        trigger = alert["trigger"]
        if "when" in trigger:
            at = seconds(trigger["when"])
        elif "offset" in trigger:
            length = event.get("duration") if trigger.get("relativeTo") == "end" else None
            at = start + (parse_duration(length or "P0D") + parse_duration(trigger["offset"])).total_seconds()
        else:
            continue
        dismissed = own.get(name, {}).get("acknowledged")
        if alert.get("action") != "email" and not (dismissed and seconds(dismissed) >= at):
            yield name, at


def _wake(event: Json, alert_id: str, at: float) -> Message:
    # An event that is moved alerts again. An alert at a fixed time belongs to the whole series.
    trigger = (event.get("alerts") or {}).get(alert_id, {}).get("trigger", {})
    occurrence = trigger.get("when") or event.get("recurrenceId") or event["start"]
    lines = [
        f"Calendar alert: {event.get('title') or '(no title)'}",
        f"Starts: {event['start']} {event.get('timeZone') or 'local time'}",
        event.get("description") or "",
    ]
    return Message(
        chat="calendar",
        thread=event["uid"],
        msg_id=f"{event['uid']}/{occurrence}/{alert_id}",
        text="\n".join(lines).strip()[:100_000],
        sent_at=at,
        wake=True,
    )
