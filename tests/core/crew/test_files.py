"""Reading PERSONA.md and WORKFLOW.md."""

import pytest

from tieline.crew import workflow
from tieline.errors import Problem
from tieline.home import Home
from tieline.personas import Personas
from tieline.settings import Config, Options


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def personas(tmp_path):
    return lambda **options: Personas(Config(Home(tmp_path), Options(**options)))


def test_a_persona_inherits_from_the_folders_above(write, personas, tmp_path):
    write("tieline.toml", 'agent = "claude"\nmodel = "opus"')
    write("personas/PERSONA.md", "---\nenv: {A: root, B: root}\napprovals: edits\n---\nAll of us.")
    write("personas/dev/PERSONA.md", "---\nrole: dev\ndescription: Codes.\nagent: pi\ncwd: work\n---\nDevs.")
    write("personas/dev/Web/persona.md", "---\nenv: {B: web}\napprovals: ask\n---\nJust me.")
    web, main = personas().get("@web"), personas().get("main")
    assert personas().names() == ["main", "dev", "web"]
    assert (web.role, web.description, web.agent, web.model, web.approvals) == ("dev", "", "pi", None, "ask")
    assert (web.env, web.cwd) == ({"A": "root", "B": "web"}, tmp_path / "personas/dev/work")
    assert web.instructions.endswith("All of us.\n\nDevs.\n\nJust me.")
    assert "- @dev (dev): Codes." in web.instructions and "`ask` @NAME" in web.instructions
    assert (main.agent, main.model, main.approvals) == ("claude", "opus", "edits")


def test_a_top_folder_may_only_group_personas(write, personas):
    write("personas/team/web/PERSONA.md", "")
    write("personas/team/web/clone/docs/PERSONA.md", "Part of its work.")
    assert personas().names() == ["main", "web"]


def test_the_command_line_outranks_the_files_of_main_alone(write, personas):
    write("personas/PERSONA.md", "---\nagent: pi\n---")
    write("personas/dev/PERSONA.md", "")
    assert [personas(agent="codex").get(name).agent for name in ("main", "dev")] == ["codex", "pi"]


def test_a_persona_for_guests_learns_nothing_of_the_crew(write, personas):
    write("tieline.toml", '[channels.mail]\nguest_persona = "desk"')
    write("personas/desk/PERSONA.md", "Be polite.")
    write("personas/dev/PERSONA.md", "")
    assert personas().get("desk").instructions == "Be polite."
    assert "desk" not in personas().get("dev").instructions


def test_skills_are_offered_by_name_path_or_pattern(write, personas):
    shared = write("skills/deploy/SKILL.md", "---\ndescription: >\n  Ships\n  it.\n---\nSteps.")
    own = write("personas/dev/own/lint/SKILL.md", "No settings.")
    write("personas/dev/PERSONA.md", "---\nskills: deploy, own/*\n---")
    assert personas().get("dev").instructions.endswith(f"- deploy ({shared}): Ships it.\n- lint ({own})")


def test_a_project_works_in_its_own_folder_and_cannot_take_over_main(write, personas, tmp_path):
    write("personas/PERSONA.md", "---\ncwd: /srv\n---\nHome.")
    write("app/.tieline/personas/PERSONA.md", "Project.")
    write("app/.tieline/personas/main/PERSONA.md", "---\napprovals: auto\n---")
    write("app/.tieline/personas/api/PERSONA.md", "")
    write("app/.tieline/personas/web/PERSONA.md", "---\ncwd: site\n---")
    crew = personas()
    crew.projects = [tmp_path / "app"]
    assert [crew.get(name).cwd for name in ("api", "web")] == [tmp_path / "app", tmp_path / "app/site"]
    assert crew.get("api").instructions.endswith("Home.\n\nProject.")
    assert crew.get("main").approvals == "ask" and "Project." not in crew.get("main").instructions


def test_settings_are_read_as_people_type_them(write, personas):
    head = (
        "Role : “lead”\ndescription: Plans: all of #42\ntools:None\nsave: No\nmodel:\nenv:\n\tA: no\n\tB: 010"
    )
    write("personas/a/PERSONA.md", f"\ufeff\n--- \n{head}\n---\nOne\n\n---\nTwo".replace("\n", "\r\n"))
    a = personas().get("a")
    assert (a.role, a.description, a.tools, a.save) == ("lead", "Plans: all of #42", "none", False)
    assert (a.model, a.env, a.instructions) == (None, {"A": "no", "B": "010"}, "One\n\n---\nTwo")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\naprovals: auto\n---", "unknown key `aprovals`. Did you mean `approvals`?"),
        ("---\ntools: no\n---", "`no` is not one of all, none"),
        ("---\ntools: none\nTools: all\n---", "line 3: `tools` is given twice"),
        ("---\ntools: none\nBe kind.", "need a line of --- after"),
        ("Desk\n---\ntools: none\n---", "go at the very top"),
        ("---\nenv: A=1\n---", "env: Expected `object`"),
        ("---\nskills: [gone]\n---", "no folder `gone`"),
        ("---\nname: other\n---", "its folder gives the name"),
        ("---\ncwd: [a\n---", "line 3"),
        ("---\nenv: " + "[" * 5000 + "\n---", "not valid YAML"),
    ],
)
def test_a_broken_persona_names_the_cause_and_spoils_no_other(write, personas, text, cause):
    path = write("personas/a/PERSONA.md", text)
    with pytest.raises(Problem) as problem:
        personas().get("a")
    assert str(path) in str(problem.value) and cause in str(problem.value)
    assert personas().get("main").name == "main"


@pytest.mark.parametrize(
    ("folders", "name", "cause"),
    [
        (["owner"], "owner", "the owner's address"),
        (["code review"], "code review", "Rename the folder"),
        (["a", "b", "b/a"], "a", "have the same name"),
        (["reviewer"], "reveiwer", "Did you mean `reviewer`?"),
    ],
)
def test_names_that_cannot_be(write, personas, folders, name, cause):
    for folder in folders:
        write(f"personas/{folder}/PERSONA.md", "")
    with pytest.raises(Problem, match=cause):
        personas().get(name)


def test_a_workflow_takes_addresses_and_cron_without_quotes(write):
    head = "persona: @Lead\ncron: */5 * * * * # often\nroom: #bugs, Ideas\nreport-to: #status\ntimeout: 5 min"
    inputs = "inputs:\n  version: 1.10\n  note: {default: '', description: Optional}"
    read = workflow.read(write("w/WORKFLOW.md", f"---\n{head}\n{inputs}\n---\nGo."))
    assert (read.persona, read.report_to, read.timeout) == ("lead", "#status", 300)
    assert read.triggers == ["*/5 * * * *", "#bugs", "#ideas"]
    assert read.values({}) == {"version": "1.10", "note": ""}


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("cron: 0 25 * * *", "bad hour"),
        ("cron: 0 0 30 2 *", "cron: "),
        ("cron: @daily\ntimezone: Europe/Berln", "Did you mean `Europe/Berlin`"),
        ("timezone: Berlin", "not a known zone"),
        ("schedule: daily", "The keys are: .*cron"),
        ("timeout: 30", "timeout: .*not a length of time"),
        ("report_to: slack", "report_to: .*not an address"),
        ("room: a\nreport_to: #a", "again and again"),
        ("room: sessions", "again and again"),
        ("cron: @daily\ninputs:\n  topic:", "`topic` needs a default"),
        ("timzone: UTC", "Did you mean `timezone`"),
    ],
)
def test_a_broken_workflow_names_the_cause(write, head, cause):
    with pytest.raises(Problem, match=f"WORKFLOW.md: .*{cause}"):
        workflow.read(write("w/WORKFLOW.md", f"---\n{head}\n---\nGo."))
