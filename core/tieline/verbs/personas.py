"""`tieline personas` and `tieline trust`."""

from pathlib import Path

from tieline.addresses import OWNER_NAMES
from tieline.agents import presets
from tieline.channels.verdicts import COMMAND_LINE
from tieline.conversations.setup import agent_label
from tieline.crew.shelves import NAME, definitions_in, file_in, name_of
from tieline.errors import Problem
from tieline.personas import MAIN, Persona, tidy_name
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import table
from tieline.verbs.verb import Result, WrongCall
from tieline_protocol.framing import Json

_TEMPLATE = """\
---
role: {role}
description: {description}
# agent: claude
# cwd: ~/code/project
# approvals: ask
---
{body}
"""
_STARTERS = {
    "lead": (
        "Plans the work and reports to the owner.",
        "Hand work to @developer, and ask @reviewer about it.",
    ),
    "developer": ("Writes the code and its tests.", "Make the change, run the tests, and report back."),
    "reviewer": ("Reviews changes.", "Read the change, and name what is wrong with it. Edit nothing."),
}


async def personas_list(caller: Caller) -> Result:
    caller.gateway.crew.review()
    data = [_summary(caller, name) for name in caller.services.personas.names()]
    rows = [[f"@{each['name']}", each["role"], each["state"], each["description"]] for each in data]
    notes = [each["detail"] for each in data if each["detail"]]
    return Result("\n\n".join([table(["NAME", "ROLE", "STATE", "DESCRIPTION"], rows), *notes]), data)


async def personas_show(caller: Caller, name: str) -> Result:
    persona = _checked(caller, name)
    facts: Json = {
        **_summary(caller, persona.name),
        "agent": agent_label(persona.agent) if persona.agent else None,
        "model": persona.model,
        "cwd": str(persona.cwd),
        "approvals": persona.approvals,
        "tools": persona.tools,
        "save": persona.save,
        "env": list(persona.env),  # The values may be secrets.
        "files": list(map(str, persona.files)),
    }
    lines = [
        f"{key}: {', '.join(value) if isinstance(value, list) else value}"
        for key, value in facts.items()
        if value not in (None, "", [])
    ]
    text = "\n".join([*lines, "", persona.instructions]).strip()
    return Result(text, facts | {"instructions": persona.instructions})


async def personas_init(caller: Caller, name: str | None, project: str | None) -> Result:
    folder = Path(project, ".tieline", "personas") if project else caller.gateway.home.personas
    if project and not Path(project).is_dir():
        raise Problem(f"There is no folder {project}.")
    names = [tidy_name(name)] if name is not None else list(_STARTERS)
    is_loaded = not project or Path(project).resolve() in caller.services.personas.projects
    paths = [folder / each / "PERSONA.md" for each in names]
    for each, path in zip(names, paths, strict=True):
        if not NAME.fullmatch(each) or f"@{each}" in OWNER_NAMES:
            raise WrongCall(
                f"`{each}` cannot name a persona. Use up to 64 letters, digits and hyphens, "
                "and not owner or human."
            )
        if existing := file_in(path.parent, path.name):
            raise Problem(f"{existing} exists already. Nothing was written.")
        if is_loaded and each != MAIN and each in caller.services.personas.names():
            raise Problem(f"There is a persona `{each}` already: `tieline personas show {each}` says where.")
    try:
        for each, path in zip(names, paths, strict=True):
            description, body = _STARTERS.get(each, ("", f"You are the {each}."))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(_TEMPLATE.format(role=each, description=description, body=body))
    except OSError as error:
        raise Problem(f"Cannot write in {folder}: {error.strerror}.") from None
    caller.gateway.crew.review()
    advice = f"Try `tieline personas run {names[0]}`." if is_loaded else f"Next: `tieline trust {project}`."
    return Result("\n".join([*(f"Wrote {path}" for path in paths), advice]), list(map(str, paths)))


async def personas_approve(caller: Caller, name: str) -> Result:
    library, key = caller.gateway.crew.library, f"personas {tidy_name(name)}"
    library.review()
    if not library.vetting.is_held(key):
        caller.services.personas.get(name)  # Raises Problem if it is missing or invalid.
    library.vetting.approve(key, COMMAND_LINE)
    return (await personas_show(caller, name))._replace(text=f"Approved @{tidy_name(name)}.")


async def trust(caller: Caller, dir: str | None, remove: bool) -> Result:
    if dir is None:
        if remove:
            raise Problem("Name the folder that is to be trusted no longer.")
        return _trusted(caller)
    project = Path(dir).resolve()
    project = project.parent if project.name == ".tieline" else project
    if remove:
        return _distrust(caller, project)
    if not project.is_dir():
        raise Problem(f"{project} is not a directory.")
    if (project / ".tieline").resolve() == caller.gateway.home.root:
        raise Problem(f"{caller.gateway.home.root} is tieline's home, whose crew is always loaded.")
    caller.services.grant_trust(project)
    result = {"project": str(project), "trusted": True}
    if not (project / ".tieline").is_dir():
        return Result(f"Agents may load the settings in {project}. It has no .tieline directory.", result)
    before = caller.services.personas.names()
    caller.gateway.crew.trust(project, trusted=True)
    personas = [f"@{name}" for name in caller.services.personas.names() if name not in before]
    workflows = list(map(name_of, definitions_in(project / ".tieline" / "workflows", "WORKFLOW.md")))
    lines = [
        f"Trusting {project}.",
        f"New personas: {', '.join(personas) or 'none'}",
        f"Workflows: {', '.join(workflows) or 'none'}",
        *filter(None, (_summary(caller, name)["detail"] for name in caller.services.personas.names())),
    ]
    return Result("\n".join(lines), result)


def _trusted(caller: Caller) -> Result:
    kinds = {
        "personas and workflows": list(map(str, caller.services.personas.projects)),
        "an agent's settings and extensions": list(caller.services.trusted_folders.all()),
    }
    lines = [f"{folder} ({kind})" for kind, folders in kinds.items() for folder in folders]
    folders = sorted({folder for folders in kinds.values() for folder in folders})
    return Result("\n".join(sorted(lines)) or "No folder is trusted.", folders)


def _distrust(caller: Caller, project: Path) -> Result:
    by_agents = caller.services.trusted_folders
    spellings = [folder for folder in by_agents.all() if Path(folder).resolve() == project]
    if not spellings and project not in caller.services.personas.projects:
        raise Problem(f"{project} is not trusted. `tieline trust` lists what is.")
    for folder in spellings:
        by_agents.remove(folder)
    caller.gateway.crew.trust(project, trusted=False)
    return Result(f"{project} is no longer trusted.", {"project": str(project), "trusted": False})


def _checked(caller: Caller, name: str) -> Persona:
    persona = caller.services.personas.get(name)
    try:
        if persona.agent:
            presets.resolve(persona.agent)
    except Problem as problem:
        raise Problem(f"@{persona.name}: {problem}") from None
    return persona


def _summary(caller: Caller, name: str) -> Json:
    try:
        persona = _checked(caller, name)
    except Problem as problem:
        return {"name": name, "role": "", "state": "invalid", "description": "", "detail": str(problem)}
    is_busy = any(each.persona_name == name for each in caller.directory.busy)
    state = "busy" if is_busy else "idle" if caller.gateway.serving else "offline"
    detail, crew = "", caller.gateway.crew
    if crew.exists and crew.library.vetting.is_held(f"personas {name}"):
        detail = f"A change to @{name} awaits the owner's approval: `tieline personas approve {name}`."
    elif not persona.cwd.is_dir():
        detail = f"The folder of @{name}, {persona.cwd}, does not exist."
    about = {"name": name, "role": persona.role, "state": state, "description": persona.description}
    return about | {"detail": detail}
