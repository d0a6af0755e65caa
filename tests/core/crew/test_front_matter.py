"""Front matter as people type it gives the clean file's result, or an error that names the cause."""

import pytest

from tieline.crew import frontmatter, workflow
from tieline.errors import Problem
from tieline.home import Home
from tieline.personas import Personas
from tieline.settings import Config

TITLES = ["\n\n", "# Help desk\n", "\n# Help desk\n\n## Settings\n\n", "<!-- A\nnote -->\n"]


@pytest.fixture
def load_persona(gateway):
    def load_persona(text):
        gateway.write("personas/desk/PERSONA.md", text)
        return Personas(Config(Home(gateway.home))).get("desk")

    return load_persona


@pytest.fixture
def load_workflow(gateway):
    def load_workflow(text):
        gateway.write("workflows/w/WORKFLOW.md", text)
        return workflow.read(gateway.home / "workflows/w/WORKFLOW.md")

    return load_workflow


def test_the_gateway_applies_settings_as_they_were_typed(gateway, chat, agent):
    gateway.write("skills/triage/SKILL.md", "# Triage\n\n---\nDescription: Sorts issue #12.\n---\nSteps.")
    gateway.write("personas/desk/PERSONA.md", "# Desk\n\n---\nTools: none\nSkills: triage\n---\nBe kind.")
    head = "Room:\n  - #alerts\nInputs:\n  task: close issue #12 only"
    gateway.write("workflows/w/WORKFLOW.md", f"# Alerts\n\n---\n{head}\n---\nPlease ${{task}}.")
    desk = gateway.call("personas_show", name="desk")().data
    assert desk["tools"] == "none" and desk["instructions"].endswith("Sorts issue #12.")
    gateway.call("send", address="#alerts", text="It is down")()
    assert "Please close issue #12 only." in agent.wait_for(lambda: agent.prompts)[0]


@pytest.mark.parametrize("title", TITLES)
def test_a_title_above_the_front_matter_changes_nothing(gateway, load_persona, load_workflow, title):
    persona_text = "---\n# A comment\nTools: none\nskills: review\n---\nBe kind."
    workflow_text, skill_text = "---\nCron: @daily\n---\nGo.", "---\ndescription: Reviews.\n---\nSteps."
    gateway.write("skills/review/SKILL.md", skill_text)
    expected = load_persona(persona_text), load_workflow(workflow_text)
    gateway.write("skills/review/SKILL.md", title + skill_text)
    assert (load_persona(title + persona_text), load_workflow(title + workflow_text)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Tools: none\n\nBe kind.", "settings such as `Tools` go at the very top"),
        ("Be kind.\n\n- **Tools:** none", "`Tools` go at the very top"),
        ("# Desk\n\nAgent: codex\n\nBe kind.", "`Agent` go at the very top"),
        ("Help desk\n\n---\nRole: desk\n---\nBe kind.", "`role` go at the very top"),
        ('+++\ntools = "none"\n+++\nBe kind.', "`tools` go at the very top"),
        ("```yaml\n  tools: none\n```\nBe kind.", "`tools` go at the very top"),
        ("---\nrole: desk\n---\ntools: none\n---\nBe kind.", "`tools` go at the very top"),
        ("---\nrole: desk\n---\n\n---\ntools: none\n---\nBe kind.", "`tools` go at the very top"),
        ("---\nenv:\n  A: b\n  tools: none\n---", "`tools` is indented"),
        ("# Desk\n\n---\ntools: none\ncwd: ~/issue #12\n---", "line 5: in `cwd`, # could be text"),
        ("---\nenv:\n  PASSWORD: !secret\n---", "line 3: a value of `env` begins with !"),
        ("---\nenv:\n  PASSWORD: &secret\n---", "line 3: a value of `env` begins with &"),
    ],
)
def test_a_setting_that_would_be_misread_is_an_error(load_persona, text, cause):
    with pytest.raises(Problem, match=cause):
        load_persona(text)


@pytest.mark.parametrize(
    "text",
    [
        "Role: reviewer\nName: Ada\nTools: use ripgrep, not grep.",
        "# Desk\n\n---\nNote: be kind.\n---\nAlways.",
        "Check the car.\n\nModel: T",
    ],
)
def test_prose_that_resembles_a_setting_stays_prose(load_persona, text):
    assert load_persona(text).instructions.endswith(text)


def test_a_task_may_quote_settings(load_workflow):
    task = "Check the configuration:\n\n```yaml\ntimeout: 30\ncron: @daily\n```"
    assert load_workflow(f"---\ntimeout: 5m\n---\n{task}").task == task


@pytest.mark.parametrize(
    "rooms",
    [
        "\n  - #alerts\n  - #bugs # urgent",
        "\n- #alerts\n# - #old\n- bugs",
        "[#alerts, #bugs]",
        "[alerts, #bugs] # urgent",
        "alerts, #bugs",
        "[alerts, bugs] #urgent",
    ],
)
def test_a_room_needs_no_quotes(load_workflow, rooms):
    assert load_workflow(f"---\nroom: {rooms}\n---\nGo.").rooms == ["#alerts", "#bugs"]


def test_a_room_that_reads_as_a_comment_is_an_error(load_workflow):
    with pytest.raises(Problem, match="line 2: write each room as a list item"):
        load_workflow("---\nroom:\n  #alerts\n---\nGo.")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("close issue #12 only", "close issue #12 only"),
        ("close issue #12 only # a comment", "close issue #12 only"),
        ("#general", "#general"),
        ("'24h' #a comment", "24h"),
        ("\n    default: close issue #12 only", "close issue #12 only"),
        ("|\n    - #12\n    close #13 # too", "- #12\nclose #13 # too\n"),
    ],
)
def test_an_inputs_default_keeps_its_hash_signs(load_workflow, written, expected):
    assert load_workflow(f"---\ninputs:\n  task: {written}\n---\nGo.").inputs == {"task": expected}


def test_comments_and_aliases_keep_their_meaning(load_persona):
    head = "tools: none #locked\nmodel: #unset\nenv:\n  COLOR: #fff\n  A: &shared x\n  B: *shared # the same"
    desk = load_persona(f"---\n{head}\n---")
    assert (desk.tools, desk.model, desk.env) == ("none", None, {"COLOR": "#fff", "A": "x", "B": "x"})


def test_a_file_that_is_not_regular_is_an_error(tmp_path):
    with pytest.raises(Problem, match="not a regular file"):
        frontmatter.split(tmp_path)
