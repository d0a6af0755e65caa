"""A fake of GitHub's REST API, and of the one GraphQL query that tells of edits."""

import re
from email.utils import formatdate, parsedate_to_datetime

from tests.fakes import forge
from tests.fakes.forge import Refusal, seconds
from tests.fakes.http import Response
from tests.fakes.platform import Fault

MOST_CHARACTERS = 65536


class FakeGitHub(forge.Forge):
    other_bot = "303"
    token = "ghp_" + "f4keT0ken" * 4
    secrets = (token,)
    root, page_parameter, page_size = "", "per_page", 100
    routes = (*forge.Forge.routes, ("POST", "/graphql", "graphql"))
    scopes = "repo"
    poll_interval = 0

    def __init__(self, tls=None):
        self.edits = {}  # Each node's `lastEditedAt`.
        super().__init__(tls)

    def env(self):
        return {
            "GITHUB_NOTIFY_TOKEN": self.token,
            "GITHUB_OWNER_ID": self.owner,
            "GITHUB_API_URL": self.http.url,
            "GITHUB_NOTIFY_FILTERS": "all",
            "GITHUB_POLL_SECONDS": "0.02",
        }

    def user(self, person):
        return super().user(person) | {"type": "Bot" if person == self.other_bot else "User"}

    def written(self, name, sender, body, ago=0):
        """`updated_at` can trail `created_at` with no edit. Here it always does."""
        self.edits.setdefault(node := f"N_{name}", None)
        return super().written(name, sender, body, ago) | {
            "node_id": node,
            "updated_at": self.format_time(ago - 1),
        }

    def edit(self, entry, body):
        with self.changed:
            super().edit(entry, body)
            self.edits[entry["node_id"]] = self.format_time()

    def comment_entry(self, post, body):
        return self.written(post.id, post.sender, body) | {
            "event": "commented",
            "actor": self.user(post.sender),
        }

    def event_entry(self, kind, actor, person):
        entry = {
            "id": next(self.ids),
            "event": kind,
            "actor": self.user(actor),
            "created_at": self.format_time(),
        }
        role = {"assigned": "assignee", "review_requested": "requested_reviewer"}.get(kind)
        return entry | ({role: self.user(person)} if role else {})

    def review_entries(self, review, line):
        review["submitted_at"] = review.pop("created_at")
        return review | {"event": "reviewed", "state": "commented"}, line

    def notification_fields(self, name, issue, reason):
        kind = "PullRequest" if issue and "pull_request" in issue.raw else "Issue"
        return {"id": str(name), "reason": reason, "subject": {"type": kind}}

    def page_headers(self, request, total, is_last):
        following = re.sub(r"\bpage=(\d+)", lambda page: f"page={int(page[1]) + 1}", request.target)
        return {} if is_last else {"Link": f'<{forge.SITE}{following}>; rel="next"'}

    def _route(self, request):
        if not request.headers["User-Agent"]:
            raise Refusal(403, "Please make sure your request has a User-Agent header")
        return super()._route(request)

    def get_user(self, request):
        return Response(
            self.user(self.bot), 200, {} if self.scopes is None else {"X-OAuth-Scopes": self.scopes}
        )

    def list_notifications(self, request):
        response = super().list_notifications(request)
        if times := [seconds(each["updated_at"]) for each in self.notifications.values()]:
            known = request.headers["If-Modified-Since"]
            if known and parsedate_to_datetime(known).timestamp() >= max(times):
                response = Response(b"", 304)
            response.headers["Last-Modified"] = formatdate(max(times), usegmt=True)
        response.headers["X-Poll-Interval"] = self.poll_interval
        return response

    def get_timeline(self, request, place):
        return self.page(request, self.issues[place].timeline)

    def create_comment(self, request, place):
        if len(request.params().get("body", "")) > MOST_CHARACTERS:
            error = {"field": "body", "message": "Body is too long (maximum is 65536 characters)"}
            return Response({"message": "Validation Failed", "errors": [error | {"code": "custom"}]}, 422)
        return super().create_comment(request, place)

    def graphql(self, request):
        query, ids = request.params()["query"], request.params()["variables"]["ids"]
        assert "nodes(ids: $ids) { ... on Comment { lastEditedAt } }" in query
        assert 0 < len(ids) <= 100
        return Response({"data": {"nodes": [{"lastEditedAt": self.edits[node]} for node in ids]}})

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            message = "You have exceeded a secondary rate limit."
            return Response({"message": message}, 403, {"Retry-After": self.retry_after})
        return super().refusal(fault)
