"""Verbs on personas, sessions and workflows."""

from tieline.verbs.verb import Param, Verb


def _name(help: str) -> Param:
    return Param("name", help, positional=True, required=True)


_PERSONA, _WORKFLOW, _BOOKMARK = map(_name, ("The persona.", "The workflow.", "The bookmark."))
_ROLE = Param("role", "Only the personas with this role or name.")
_APPROVE = "Approve a {} that was changed while an agent was at work."

VERBS = [
    Verb("personas_list", "verbs.personas", "List the personas: role, and idle or busy.", read_only=True),
    Verb(
        "personas_show",
        "verbs.personas",
        "Show a persona's settings and instructions, with all that it inherits.",
        [_PERSONA],
        callers="owner",
        read_only=True,
    ),
    Verb(
        "personas_init",
        "verbs.personas",
        "Create a persona or, with no name, a crew of lead, developer and reviewer.",
        [
            _PERSONA._replace(required=False),
            Param("project", "Write into this project's .tieline folder, not the home.", "path"),
        ],
        callers="owner",
    ),
    Verb("personas_approve", "verbs.personas", _APPROVE.format("persona"), [_PERSONA], callers="owner"),
    Verb(
        "trust",
        "verbs.personas",
        "Load DIR's agent settings, and the crew in DIR/.tieline. They can run any command as you.",
        [
            Param("dir", "The project. Without it, list the trusted ones.", "path", positional=True),
            Param("remove", "Trust it no longer, nor let an agent load its settings.", "boolean"),
        ],
        callers="owner",
    ),
    Verb("workflows_list", "verbs.workflows", "List the workflows, with next and last runs.", read_only=True),
    Verb(
        "workflows_run",
        "verbs.workflows",
        "Start a workflow now. Its result goes to its own address.",
        [
            _WORKFLOW,
            Param("input", "NAME=TEXT", "array"),
            Param("wait", "Wait for the outcome.", "boolean"),
        ],
    ),
    Verb("workflows_approve", "verbs.workflows", _APPROVE.format("workflow"), [_WORKFLOW], callers="owner"),
    Verb(
        "sessions_list",
        "verbs.sessions",
        "List recent sessions, with the command that resumes each outside tieline.",
        [Param("limit", "How many of the latest.", "integer", default=20)],
        callers="owner",
        read_only=True,
    ),
    Verb(
        "sessions_capture",
        "verbs.sessions",
        "Bookmark the sessions that the crew is in.",
        [_BOOKMARK, _ROLE, Param("replace", "Overwrite a bookmark of that name.", "boolean")],
        callers="owner",
    ),
    Verb(
        "sessions_show",
        "verbs.sessions",
        "Show a bookmark or, with no name, list them.",
        [_BOOKMARK._replace(required=False), _ROLE],
        callers="owner",
        read_only=True,
    ),
    Verb(
        "sessions_resume",
        "verbs.sessions",
        "Return the crew to a bookmark's sessions.",
        [_BOOKMARK, _ROLE],
        callers="owner",
        offline=False,
    ),
]
