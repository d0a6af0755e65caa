import pytest

from tieline.agents.tools import Change, ToolCall


def edit(cwd, *changes):
    return ToolCall(cwd, "edit", "Edit", changes=[Change(*change) for change in changes]).approval([])


@pytest.mark.parametrize(
    ("paths", "approves"),
    [
        (["a.py", "{cwd}/new/b.py"], "edit"),
        (["a.py", "../b.py"], "other"),
        (["{cwd}-sibling/a.py"], "other"),
        (["out/a.py"], "other"),
        (["~/a.py"], "other"),
        ([".git/hooks/pre-commit"], "other"),
        (["opencode.json"], "other"),
        ([], "other"),
    ],
)
def test_only_work_inside_the_folder_counts_as_an_edit(tmp_path, paths, approves):
    (tmp_path / "out").symlink_to(tmp_path.parent)
    changes = [(path.format(cwd=tmp_path), "", "x") for path in paths]
    assert edit(tmp_path, *changes).approves == approves


def test_a_command_is_shown_whole_and_cannot_leave_its_fence(tmp_path):
    command = "echo '```'\n" + "x" * 5000 + "; rm -r src"
    call = ToolCall(tmp_path, "execute", arguments={"command": command})
    assert call.approval([]).text == f"Run this command?\n\n````sh\n{command}\n````"
    assert len(call.headline().splitlines()[0]) == len(call.headline()) == 120


def test_a_change_deep_in_a_large_file_is_a_short_diff(tmp_path):
    old = "".join(f"{number}\n" for number in range(100_000))
    question = edit(tmp_path, ("a", old, old.replace("\n70000\n", "\nnew\n")))
    assert question.text == "Change `a`?\n\n```diff\n 69999\n-70000\n+new\n 70001\n```"


def test_a_long_diff_says_how_much_is_left_out(tmp_path):
    assert edit(tmp_path, ("a", "", "x\n" * 1000)).text.endswith("+x\n… 970 more lines\n```")


def test_writing_over_a_file_does_not_look_like_adding_to_it(tmp_path):
    (tmp_path / "a").write_text("precious")
    assert edit(tmp_path, ("a", "", "x")).text.startswith("Overwrite `a`?")


def test_any_other_tool_shows_its_arguments(tmp_path):
    question = ToolCall(tmp_path, title="mail_send", arguments={"to": "pat"}).approval([])
    assert question.text == 'Allow `mail_send`?\n\n```\n{\n "to": "pat"\n}\n```'


def test_a_command_is_shown_with_what_changes_its_meaning(tmp_path):
    arguments = {"command": "rm -r *", "description": "Tidy", "workdir": "/srv", "cwd": str(tmp_path)}
    call = ToolCall(tmp_path, "execute", arguments=arguments | {"no_sandbox": True})
    assert call.approval([]).text.endswith("```\n\nWith `workdir: /srv`, `no_sandbox: true`.")
    assert ToolCall(tmp_path, "execute", "rm a", note="[in /srv]").approval([]).text.endswith("`[in /srv]`")


def test_invisible_characters_are_spelled_out(tmp_path):
    call = ToolCall(tmp_path, "execute", arguments={"command": "rm größe\r\x1b[2K\u202els"})
    assert r"rm größe\r\x1b[2K\u202els" in call.approval([]).text


def test_an_approval_says_what_it_does_not_show(tmp_path):
    change = [Change("a", "x", "y")]
    assert "… 101 more characters" in edit(tmp_path, ("a", "", "x" * 300)).text
    assert "no details" in ToolCall(tmp_path, title="mail_send").approval([]).text
    for arguments, shown in (({"replace_all": True}, "at every match"), ({"command": "sed -i"}, "sed -i")):
        assert shown in ToolCall(tmp_path, "edit", arguments=arguments, changes=change).approval([]).text


def test_a_path_that_leads_two_ways_is_not_inside(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "a/b")
    assert edit(tmp_path, ("link/../../out", "", "x")).approves == "other"


@pytest.mark.parametrize(
    ("kind", "arguments", "expected"),
    [
        ("read", {"file_path": "/etc/hosts"}, "Read `/etc/hosts`?"),
        ("read", {"path": "/a", "command": "rm a"}, "Read `/a`?\n\nWith `command: rm a`."),
        ("fetch", {"url": "http://a/?b", "as": "text"}, "Fetch `http://a/?b`?\n\nWith `as: text`."),
        ("switch_mode", {"plan": "1. Fix\n2. Test"}, "Go ahead with this plan?\n\n1. Fix\n2. Test"),
        ("other", {"plan": "gold"}, 'Allow `buy`?\n\n```\n{\n "plan": "gold"\n}\n```'),
    ],
)
def test_a_common_request_is_put_in_words_and_hides_nothing(tmp_path, kind, arguments, expected):
    assert ToolCall(tmp_path, kind, "buy", arguments).approval([]).text == expected


def test_leaving_the_folder_is_never_an_edit(tmp_path):
    question = ToolCall(tmp_path, "edit", locations=["a.py"]).entry(["/srv"], [])
    assert question.approves == "other" and "`/srv`" in question.text
