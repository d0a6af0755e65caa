"""A fake of Forgejo's API, with the habits seen in Gitea 1.25. A proxy in front of it limits the rate."""

from tests.fakes import forge
from tests.fakes.http import Response

_EVENTS = {"assigned": "assignees", "review_requested": "review_request", "closed": "close"}


class FakeForgejo(forge.Forge):
    other_bot = "-2"  # Actions. There is no other sign of a bot.
    token = "f0a1" * 10
    secrets = (token,)
    root, page_parameter, page_size = "/api/v1", "limit", 50
    routes = (*forge.Forge.routes, ("GET", "/notifications/new", "count_unread"))

    def env(self):
        return {
            "FORGEJO_URL": self.http.url,
            "FORGEJO_TOKEN": self.token,
            "FORGEJO_OWNER_ID": self.owner,
            "FORGEJO_NOTIFY_ORGS": "acme",
            "FORGEJO_NOTIFY_FILTERS": "all",
            "FORGEJO_POLL_SECONDS": "0.02",
        }

    def _entry(self, kind, written):
        return {"type": kind, "review_id": 0, "assignee": None, "removed_assignee": False} | written

    def comment_entry(self, post, body):
        return self._entry("comment", self.written(post.id, post.sender, body))

    def event_entry(self, kind, actor, person):
        entry = self._entry(_EVENTS[kind], self.written(next(self.ids), actor, ""))
        return entry | {"assignee": None if kind == "closed" else self.user(person)}

    def review_entries(self, review, line):
        return self._entry("review", review) | {"review_id": review["id"]}, line

    def notification_fields(self, name, issue, reason):
        return {"id": name, "subject": {"type": "Pull" if issue and "pull_request" in issue.raw else "Issue"}}

    def page_headers(self, request, total, is_last):
        return {"X-Total-Count": total}

    def count_unread(self, request):
        return Response({"new": sum(each["unread"] for each in self.notifications.values())})

    def mark_read(self, request, name):
        for notification in self.notifications.values():
            if str(notification["id"]) == name:
                notification["updated_at"] = self.format_time()  # So it is listed anew.
        return super().mark_read(request, name)

    def get_timeline(self, request, place):
        assert "page" not in request.params()
        return Response(list(self.issues[place].timeline) or None)
