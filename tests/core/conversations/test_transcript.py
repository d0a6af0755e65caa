import pytest

from tieline.agents.api import Plan, Step, Text, Tool, Usage
from tieline.conversations.transcript import Transcript

LONG = "A finding. " * 40 + "End."


def transcript_of(*events):
    transcript = Transcript()
    for event in events:
        transcript.add(Text(event) if isinstance(event, str) else event)
    return transcript


@pytest.mark.parametrize(
    ("events", "answer"),
    [
        (["Hel", "lo\n"], "Hello"),
        (["Let me look.", Tool("1", "ls"), "Two files."], "Two files."),
        (["Here it is.", Tool("1", "ls")], "Here it is."),
        (["First.", Tool("1", "ls"), "Second.", Tool("2", "ls"), " \n"], "Second."),
        ([LONG, Tool("1", "ls"), "Saved."], f"{LONG}\n\nSaved."),
        ([Tool("1", "ls"), "One ", Tool("1", "ls", finished=True), "answer."], "One answer."),
        (["\n    indented code"], "    indented code"),
        ([Tool("1", "ls")], ""),
    ],
)
def test_which_text_is_the_answer(events, answer):
    assert transcript_of(*events).answer() == answer


def test_progress_shows_the_plan_and_the_running_tool():
    plan = Plan([Step("Read", "completed"), Step("Fix", "in_progress"), Step("Test", "pending")])
    progress = transcript_of(plan, "Fixing.", Tool("1", "Running: make")).progress()
    assert progress.split() == "☑ Read ▶ Fix ☐ Test Fixing. 🔧 Running: make".split()  # noqa: SIM905


def test_the_summary_has_tools_time_and_cost():
    transcript = transcript_of(Tool("1", "a"), Tool("2", "b"), Usage(cost=0.1), Usage(cost=0.15))
    transcript.began -= 75
    assert transcript.summary().startswith("2 tools · 1 min 1")
    assert transcript.summary().endswith(" · $0.25")
