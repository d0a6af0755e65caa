"""The GitHub bridge: its token, its timeline, and how it shows that a comment was edited."""

from collections.abc import Sequence

from tieline_common import http, settings
from tieline_common.forge import bridge as forge
from tieline_common.forge.api import Api
from tieline_common.forge.tracker import Remark
from tieline_common.times import seconds
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

ADVICE = (
    "Signed in as the bot, make a classic token with the scope `repo` (for public repositories only: "
    "`notifications` and `public_repo`) at https://github.com/settings/tokens/new"
)
OTHER_TOKENS = {
    "github_pat_": "a fine-grained token",
    "ghs_": "an app's or a workflow's token",
    "ghu_": "an app's token",
}
MORE_FILTERS = (
    "approval_requested",
    "ci_activity",
    "invitation",
    "manual",
    "member_feature_requested",
    "security_advisory_credit",
    "security_alert",
    "team_mention",
)
EDITS = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { lastEditedAt } } }"
MOST_NODES = 100


class GitHub(forge.Forge):
    prefix = "GITHUB"
    token_variable = "GITHUB_NOTIFY_TOKEN"
    owner_variable = "GITHUB_OWNER_ID"
    poll_seconds = 10  # GitHub usually asks for 60.
    more_filters = MORE_FILTERS

    def connect(self) -> Api:
        for start, kind in OTHER_TOKENS.items():
            if settings.text(self.token_variable).startswith(start):
                raise self.wrong_token(f"is {kind}, which cannot read notifications")
        url = settings.server_url("GITHUB_API_URL", "https://api.github.com")
        return Api(url, self.token_variable, ADVICE, "per_page")

    async def check_token(self, response: http.Response) -> None:
        if (header := response.headers.get("x-oauth-scopes")) is None:
            raise self.wrong_token("is not a classic token, and only those can read notifications")
        scopes = set(header.replace(",", " ").split())
        if "repo" not in scopes and not scopes >= {"notifications", "public_repo"}:
            raise self.wrong_token(f"lacks a scope (it has {header or 'none'})")

    def wrong_token(self, fault: str) -> BridgeError:
        return BridgeError("auth", f"{self.token_variable} {fault}. {ADVICE}")

    async def timeline(self, issue: Json, repository: str, reason: str) -> list[Remark]:
        _, entries = await self.api.pages(f"/repos/{repository}/issues/{issue['number']}/timeline")
        reviews = {
            each["id"]: each
            for each in entries
            if each.get("event") == "reviewed" and each.get("submitted_at")
        }
        remarks = []
        if reviews:
            _, comments = await self.api.pages(f"/repos/{repository}/pulls/{issue['number']}/comments")
            for comment in comments:
                if review := reviews.get(comment["pull_request_review_id"]):
                    remarks.append(self.line_comment(comment, review["submitted_at"]))
        return remarks + [remark for entry in entries if (remark := self.remark(entry, issue, reason))]

    def remark(self, entry: Json, issue: Json, reason: str) -> Remark | None:
        me = self.me["id"]
        match entry:
            case {"event": "commented"}:
                return self.comment(f"comment-{entry['id']}", entry, seconds(entry["created_at"]))
            case {"event": "reviewed", "submitted_at": str(at), "state": state}:
                return self.comment(f"review-{entry['id']}", entry, seconds(at), f"A review: {state}")
            case {"event": "assigned", "assignee": {"id": person}} if person == me:
                return self.alert(forge.assignment(issue), entry, entry["actor"])
            case {"event": "review_requested", "requested_reviewer": {"id": person}} if person == me:
                return self.alert("review_requested", entry, entry["actor"])
            case {"event": "review_requested", "requested_team": dict()} if reason == "review_requested":
                return self.alert(reason, entry, entry["actor"])
            case {"event": "closed" | "reopened" as verb}:  # A merge closes too.
                return self.alert("state_change", entry, entry["actor"], f"{verb} this")
        return None

    async def vouch(self, remarks: Sequence[Remark]) -> None:
        """REST's `updated_at` also moves with no edit, so only GraphQL can tell."""
        url = f"{self.api.base_url.removesuffix('/v3')}/graphql"
        for start in range(0, len(remarks), MOST_NODES):
            batch = remarks[start : start + MOST_NODES]
            ids = [each.global_id for each in batch]
            reply = await self.api.call("POST", url, {"query": EDITS, "variables": {"ids": ids}})
            if faults := [error for error in reply.get("errors", ()) if error.get("type") != "NOT_FOUND"]:
                raise BridgeError("retry", f"could not check for edits: {faults[0]['message']}")
            for remark, node in zip(batch, reply["data"]["nodes"], strict=True):
                remark.intact = bool(node) and node["lastEditedAt"] is None


if __name__ == "__main__":
    GitHub().run()
