"""The Forgejo bridge, which also serves Gitea: its timeline, and how it shows that a comment was edited."""

from tieline_common import http, settings
from tieline_common.failures import unless_refused
from tieline_common.forge import bridge as forge
from tieline_common.forge.api import Api
from tieline_common.forge.tracker import Remark
from tieline_common.times import seconds
from tieline_protocol import ops
from tieline_protocol.framing import Json

ADVICE = (
    "Signed in as the bot, make a token under Settings, Applications, that can write `issue` and "
    "`notification`, and read `repository` and `user`."
)
STATE_CHANGES = {"close": "closed this", "reopen": "reopened this", "merge_pull": "merged this"}
ACTIONS_USER = -2


class Forgejo(forge.Forge):
    prefix = "FORGEJO"
    token_variable = "FORGEJO_TOKEN"
    owner_variable = "FORGEJO_OWNER_ID"
    poll_seconds = 30

    def connect(self) -> Api:
        site = settings.server_url("FORGEJO_URL").removesuffix("/api/v1")
        return Api(f"{site}/api/v1", self.token_variable, ADVICE, "limit")

    async def check_token(self, response: http.Response) -> None:
        await self.api.request("GET", "/notifications/new")  # No answer lists a token's permissions.

    async def timeline(self, issue: Json, repository: str, reason: str) -> list[Remark]:
        # With no `page` it comes whole. Pages would hide their end, since some entries are left out of each.
        entries = await self.api.call("GET", f"/repos/{repository}/issues/{issue['number']}/timeline")
        remarks = []
        for entry in entries or ():
            if entry["type"] == "review":
                with unless_refused("a review"):  # One that is gone must not hide the rest.
                    remarks += await self.lines(f"/repos/{repository}/pulls/{issue['number']}", entry)
            if remark := self.remark(entry, issue):
                remarks.append(remark)
        return remarks

    async def lines(self, pull: str, review: Json) -> list[Remark]:
        comments = await self.api.call("GET", f"{pull}/reviews/{review['review_id']}/comments")
        return [self.line_comment(comment, review["created_at"]) for comment in comments]

    def remark(self, entry: Json, issue: Json) -> Remark | None:
        kind = entry["type"]
        if kind in ("comment", "review"):
            return self.comment(f"{kind}-{entry['id']}", entry, seconds(entry["created_at"]))
        if kind in STATE_CHANGES:
            return self.alert("state_change", entry, entry["user"], STATE_CHANGES[kind])
        is_for_me = (entry["assignee"] or {}).get("id") == self.me["id"] and not entry["removed_assignee"]
        reason = {"assignees": forge.assignment(issue), "review_request": "review_requested"}.get(kind)
        return self.alert(reason, entry, entry["user"]) if reason and is_for_me else None

    def comment(self, name: str, entry: Json, at: float, about: str = "") -> Remark:
        remark = super().comment(name, entry, at, about)
        remark.by_bot |= remark.sender == str(ACTIONS_USER)
        is_migrated = bool(entry.get("original_author"))  # It is credited to whoever migrated it.
        remark.intact = entry.get("updated_at") == entry.get("created_at") and not is_migrated
        return remark

    async def send(self, op: ops.Send) -> ops.SendResult:
        # A comment on a missing issue gets status 500, which would leave the send in doubt.
        await self.api.request("GET", forge.issue_path(op.chat, op.thread))
        return await super().send(op)


if __name__ == "__main__":
    Forgejo().run()
