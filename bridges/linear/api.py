"""Linear's GraphQL API: the operations that the bridge uses, and what their errors mean."""

from typing import Any

from tieline_common import http, rest, settings
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

_SUBJECT = "fragment Subject on Issue { identifier title description url team { key } }"
_REMARK = """fragment Remark on Comment {
  id parentId body quotedText createdAt editedAt
  user { id displayName app } botActor { name } externalUser { displayName }
}"""

VIEWER = "query { viewer { id displayName url } }"
RECENT_COMMENTS = (
    """query($since: DateTimeOrDuration!, $name: String!, $after: String) {
  page: comments(first: 50, after: $after, filter: {
    createdAt: { gte: $since }
    or: [
      { issue: { subscribers: { some: { isMe: { eq: true } } } } }
      { body: { containsIgnoreCase: $name } }
    ]
  }) { nodes { ...Remark issue { ...Subject } } pageInfo { hasNextPage endCursor } }
}"""
    + _REMARK
    + _SUBJECT
)
RECENT_NOTIFICATIONS = (
    """query($since: DateTimeOrDuration!, $types: [String!], $after: String) {
  page: notifications(first: 50, after: $after, filter: {
    createdAt: { gte: $since }
    type: { in: $types }
  }) {
    nodes { id type createdAt actor { id displayName } ... on IssueNotification { issue { ...Subject } } }
    pageInfo { hasNextPage endCursor }
  }
}"""
    + _SUBJECT
)
ISSUE_COMMENTS = (
    """query($issue: String!, $after: String) {
  issue(id: $issue) {
    page: comments(first: 100, after: $after) { nodes { ...Remark } pageInfo { hasNextPage endCursor } }
  }
}"""
    + _REMARK
)
OWN_COMMENT = """query($id: ID!) {
  page: comments(filter: { id: { eq: $id }, user: { isMe: { eq: true } } }) { nodes { id parentId } }
}"""
CREATE_COMMENT = """mutation($input: CommentCreateInput!) {
  commentCreate(input: $input) { comment { id parentId createdAt } }
}"""


class Api(rest.Api):
    bad_token = "Linear refused LINEAR_API_KEY. As the bot, make one under Settings, Security & access."

    def __init__(self) -> None:
        url = settings.server_url("LINEAR_API_URL", "https://api.linear.app/graphql")
        key = settings.token("LINEAR_API_KEY")
        super().__init__(url, "LINEAR_API_URL", f"Bearer {key}" if key.startswith("lin_oauth_") else key)
        self.answered_at = 0.0
        """The server's time at its latest answer."""

    def failure(self, response: http.Response) -> BridgeError | None:
        errors = self.parse(response).get("errors")  # They come with 200 too.
        if not errors and response.status == 200:
            return None
        error = errors[0] if errors else {}
        details = error.get("extensions", {})
        words = details.get("userPresentableMessage") or error.get("message") or response.status
        kind, detail = details.get("type"), f"Linear said: {words}"
        if details.get("code") == "RATELIMITED" or kind == "ratelimited":
            return BridgeError("rate_limited", detail, rest.retry_after(response) or _until_reset(response))
        if kind == "authentication error":
            return BridgeError("auth", self.bad_token)
        if kind in ("internal error", "network error", "lock timeout", "unknown"):
            return BridgeError("unknown", detail)
        return self.by_status(response, detail)

    async def run(self, operation: str, **variables: Any) -> Json:
        response = await self.request("POST", "", {"query": operation, "variables": variables})
        self.answered_at = rest.server_time(response)
        return dict(self.parse(response)["data"])

    async def all(self, operation: str, **variables: Any) -> list[Json]:
        """The nodes of every page, oldest first."""
        nodes: list[Json] = []
        while True:
            data = await self.run(operation, **variables)
            page = data.get("issue", data)["page"]
            nodes += page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                nodes.reverse()  # The newest come first, and two may share a millisecond.
                return sorted(nodes, key=lambda node: node["createdAt"])
            variables["after"] = page["pageInfo"]["endCursor"]


def _until_reset(response: http.Response) -> float:
    for budget in ("requests", "complexity"):
        if response.headers.get(f"x-ratelimit-{budget}-remaining") == "0":
            reset = int(response.headers[f"x-ratelimit-{budget}-reset"]) / 1000
            return max(1, reset - rest.server_time(response))
    return 60
