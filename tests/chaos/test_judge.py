"""Each rule of the judge fails on a doctored ledger, and each excuse holds only as far as it should."""

import pytest

from tests.chaos.judge import MARK, Verdict
from tests.chaos.ledger import Job, Ledger, Post, Run

CUT = "⚠️ tieline was restarted.\n\nThe work on “job j1 tool 0” was cut short."
PARKED = "⚠️ A message for chat was not confirmed: it may or may not have arrived."
ANSWER = "done j1 part 1"
REPEAT = f"{MARK}\n\n{ANSWER}"


def post(text, place="chat", **facts):
    return Post(place=place, first=text, **{"text": text} | facts)


def run(at, *, job="j1", agent=1, core=1, **facts):
    return Run(job=job, at=at, agent=agent, core=core, **facts)


def job(name="j1", **facts):
    return Job(id=name, **{"lane": "chat", "place": "chat"} | facts)


def counts(*posts, jobs=None, **facts):
    posts = [post(each) if isinstance(each, str) else each for each in posts]
    verdict = Verdict(Ledger(jobs=jobs or [job()], posts=posts, **facts))
    return {name: len(cases) for name, cases in verdict.found.items() if cases}


def test_an_answer_or_a_notice_passes():
    assert counts(ANSWER, runs=[run(1)]) == {}
    assert counts(CUT) == {"notices": 1}
    assert counts(f"{PARKED} It begins “{ANSWER}”") == {"notices": 1, "parked": 1}


@pytest.mark.parametrize(
    "posts",
    [
        [],
        ["done j11 part 1"],
        [CUT.replace("j1", "j11")],
        ["↻ tieline was restarted.\n\nRunning “job j1 think 0” again."],
        [PARKED],
        [f"{PARKED} It begins “Running “job j1 think 0” again.”"],
        [post(ANSWER, place="elsewhere")],
        [post(ANSWER, deleted=True)],
        [post(ANSWER, silent=True)],
        [Post(place="chat", first="⏳ Working…", text=ANSWER)],
        [Post(place="chat", first=ANSWER, text="✓ 1 tool · 1 s")],
    ],
)
def test_nothing_else_is_an_ending(posts):
    assert counts(*posts)["lost"] == 1


def test_a_missing_part_is_a_loss():
    assert counts(ANSWER, "done j1 part 3", jobs=[job(parts=3)]) == {"lost": 1}


def test_continued_work_needs_an_ending_of_its_own():
    facts = {"runs": [run(1, tool="heard"), run(3, agent=2)], "continues": [("j1", 2)]}
    assert counts(CUT, **facts) == {"lost": 1}
    assert counts(CUT, post(CUT, place="private"), **facts) == {"lost": 1}
    assert counts(CUT, CUT, **facts) == {"notices": 1}
    assert counts(CUT, ANSWER, **facts) == {}


def test_a_repeat_must_be_marked_and_comes_once():
    assert counts(ANSWER, REPEAT) == {"marked": 1, "doubled": 1}
    assert counts(ANSWER, ANSWER) == {"unmarked": 1}
    assert counts(ANSWER, f"{ANSWER} {MARK}") == {"unmarked": 1}
    assert counts(REPEAT, REPEAT)["unmarked"] == 1
    assert counts(CUT, CUT)["unmarked"] == 1


def test_a_mark_is_no_excuse_where_a_send_can_be_proved():
    assert counts(post(REPEAT, provable=True)) == {"avoidable": 1}


def test_order_holds_within_a_lane():
    two = [job(), job("j2")]
    assert counts("done j2 part 1", ANSWER, jobs=two) == {"disorder": 1}
    assert counts(ANSWER, "done j2 part 1", jobs=two, runs=[run(2), run(1, job="j2")]) == {"disorder": 1}
    assert counts("done j1 part 2", ANSWER, jobs=[job(parts=2)]) == {"disorder": 1}
    assert counts("done j2 part 1", ANSWER, jobs=[job(), job("j2", lane="other")]) == {}


@pytest.mark.parametrize(
    ("tool", "again", "continues", "expected"),
    [
        ("none", run(3, agent=2), [], {}),
        ("none", run(3), [], {"reruns": 1}),
        ("heard", run(3, agent=2, core=2), [], {"reruns": 1}),
        ("heard", run(3, agent=2), [("j1", 2)], {}),
        ("heard", run(3, agent=2), [("j1", 4), ("j2", 2)], {"reruns": 1}),
        ("written", run(3, agent=2), [], {"reruns": 1}),
        ("written", run(3, agent=2, core=2), [], {"unheard": 1}),
    ],
)
def test_a_turn_runs_again_only_after_a_crash_and_before_any_tool(tool, again, continues, expected):
    assert counts(ANSWER, runs=[run(1, tool=tool), again], continues=continues) == expected


def test_a_call_that_was_cut_off_may_come_once_or_not_at_all():
    call = job(verb="publish", accepted=False)
    assert counts(jobs=[call]) == counts(ANSWER, jobs=[call]) == {}
    assert counts(ANSWER, ANSWER, jobs=[call]) == {"unmarked": 1}


def test_a_parked_send_must_arrive_once_it_is_resolved():
    assert counts(PARKED, jobs=[job(verb="publish")], resolved=["j1"]) == {"lost": 1, "parked": 1}


def test_an_agents_message_to_a_persona_must_be_worked_on():
    jobs = [job(verb="delegate", by_agent=True, place="")]
    assert counts(jobs=jobs, runs=[run(1, ended=True)]) == {}
    assert counts(jobs=jobs, runs=[run(1)]) == {"lost": 1}


def test_the_answer_to_an_ask_reaches_the_asker_or_follows_up():
    def ask(*posts, follow_ups=(), **facts):
        jobs = [job(verb="ask", place="", **facts)]
        return counts(*posts, jobs=jobs, runs=[run(2, ended=True)], follow_ups=list(follow_ups))

    assert ask(returned=ANSWER) == ask(ANSWER, asker_left=1) == ask(asker_left=1, follow_ups=["j1"]) == {}
    assert ask(returned="done j2 part 1") == ask(asker_left=1) == {"lost": 1}
    assert ask("`@helper~2` failed on `job j1 tool 0`:\n\ntieline was restarted.") == {"notices": 1}
    assert ask(asker_left=3) == {"lost": 1} and ask(asker_left=3, by_agent=True) == {}
    assert ask(f"↻ The asker was cut off, and may have had this already.\n\n{ANSWER}", returned=ANSWER) == {}
    assert ask(ANSWER, returned=ANSWER) == {"unmarked": 1}


def test_a_status_that_stays_is_counted():
    tidied = [post("⏳ Working…", deleted=True), Post(place="chat", first="🔧 work", text="✓ 1 tool · 2 s")]
    assert counts(ANSWER, *tidied, "⏳ Working…") == {"statuses": 1}


def test_orphans_and_strange_posts_fail():
    assert counts(ANSWER, orphans=["sleep 300"]) == {"orphans": 1}
    assert counts(ANSWER, "⚠️ A fault in tieline (KeyError).") == {"errors": 1}
