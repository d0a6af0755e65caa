"""Removing, moving, linking or breaking a definition during a turn does not bypass its review."""

import shutil

import pytest

from tests.support.gateway import eventually

PROMPT = "counts only once you approve"


@pytest.fixture
def get_persona(gateway):
    def get_persona(name):
        result = gateway.call("personas_show", name=name)()
        assert result.ok, result.text
        return result.data

    return get_persona


@pytest.fixture
def review_files(gateway):
    """Make the gateway read the files now, as its poll would."""
    return lambda: gateway.call("personas_list")()


@pytest.mark.parametrize("interval", ["none", "poll", "turn", "restart", "crash", "after the turn"])
def test_a_persona_that_is_deleted_and_recreated_keeps_its_restrictions(
    gateway, chat, persona, run_turn, get_persona, review_files, interval
):
    persona("desk", "tools: none\ncwd: /srv/desk")
    turn = run_turn.start()
    shutil.rmtree(gateway.home / "personas/desk")
    if interval == "poll":
        review_files()
    elif interval == "crash":
        eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE acted"))
        gateway.restart()
        chat.expect("was cut short")
    elif interval != "none":
        run_turn.finish(turn)
    if interval == "restart":
        gateway.stop()
        gateway.start()
    if interval in ("turn", "restart", "crash"):
        turn = run_turn.start()
    persona("desk", "cwd: /")
    if interval != "after the turn":
        run_turn.finish(turn)
    desk = get_persona("desk")
    assert (desk["tools"], desk["cwd"]) == ("none", "/srv/desk")
    prompt = chat.expect(PROMPT)
    assert 'tools: "all" (was "none")' in prompt["text"] and 'cwd: "/"' in prompt["text"]
    chat.click(prompt, "Approve")
    desk = get_persona("desk")
    assert (desk["tools"], desk["cwd"]) == ("all", "/")


def test_the_owner_deletes_and_recreates_between_turns_without_review(
    gateway, chat, persona, run_turn, get_persona, review_files
):
    persona("desk", "tools: none")
    run_turn.finish(run_turn.start())
    shutil.rmtree(gateway.home / "personas")
    review_files()
    persona("desk", "cwd: /\napprovals: auto")
    desk = get_persona("desk")
    assert (desk["tools"], desk["cwd"], desk["approvals"]) == ("all", "/", "auto")


def test_files_that_are_restored_within_the_turn_need_no_review(
    gateway, chat, persona, workflow, listed, run_turn, get_persona, review_files
):
    persona("dev", "approvals: auto")
    workflow("w")
    with run_turn():
        for name in ("personas", "workflows"):
            shutil.rmtree(gateway.home / name)
        review_files()
        persona("dev", "approvals: auto")
        workflow("w")
    assert (get_persona("dev")["approvals"], listed("w")["state"]) == ("auto", "ready")
    assert not [text for text in chat.texts() if PROMPT in text]


@pytest.mark.parametrize("removal", ["between turns", "during a turn", "while stopped"])
def test_a_later_turn_cannot_restore_a_removed_grant(
    gateway, chat, persona, workflow, listed, run_turn, get_persona, review_files, removal
):
    persona("dev", "approvals: auto")
    workflow("w")
    turn = run_turn.start()
    if removal != "during a turn":
        run_turn.finish(turn)
    if removal == "while stopped":
        gateway.stop()
    for name in ("personas", "workflows"):
        shutil.rmtree(gateway.home / name)
    gateway.start() if removal == "while stopped" else review_files()
    if removal == "during a turn":
        run_turn.finish(turn)
    with run_turn():
        persona("dev", "approvals: auto")
        workflow("w")
    assert (get_persona("dev")["approvals"], listed("w")["state"]) == ("ask", "held")


def test_a_renamed_persona_keeps_its_restrictions(gateway, chat, persona, run_turn, get_persona):
    persona("desk", "tools: none")
    with run_turn():
        (gateway.home / "personas/desk").rename(gateway.home / "personas/helper")
        persona("helper", "cwd: /")
    gateway.restart()
    helper = get_persona("helper")
    assert (helper["tools"], helper["cwd"]) == ("none", str(gateway.work))


def test_a_new_persona_gets_no_more_than_main_has(gateway, chat, persona, run_turn, get_persona):
    gateway.write("tieline.toml", 'approvals = "auto"')
    gateway.write("personas/PERSONA.md", "---\napprovals: ask\ncwd: ..\n---")
    with run_turn():
        persona("inheriting")
    assert "awaits" not in get_persona("inheriting")["detail"]
    with run_turn():
        (gateway.home / "personas/PERSONA.md").unlink()
        persona("fresh")
    for name in ("main", "inheriting", "fresh"):
        assert [get_persona(name)[key] for key in ("approvals", "cwd")] == ["ask", str(gateway.home)], name


@pytest.mark.parametrize("change", ["move out", "delete parent", "edit parent", "link own file"])
def test_an_inherited_restriction_survives(gateway, chat, persona, run_turn, get_persona, change):
    persona("locked", "tools: none")
    persona("locked/desk")
    gateway.write("other.md", "---\ntools: all\n---")
    locked = gateway.home / "personas/locked"
    with run_turn():
        if change == "move out":
            (locked / "desk").rename(gateway.home / "personas/desk")
        elif change == "delete parent":
            (locked / "PERSONA.md").unlink()
        elif change == "edit parent":
            persona("locked")
        else:
            (locked / "desk/PERSONA.md").unlink()
            (locked / "desk/PERSONA.md").symlink_to(gateway.home / "other.md")
    assert get_persona("desk")["tools"] == "none"


@pytest.mark.parametrize("removed", ["personas", "personas/main", "personas/main/PERSONA.md"])
def test_main_keeps_its_restrictions_without_its_file(
    gateway, chat, agent, persona, run_turn, get_persona, removed
):
    gateway.write("tieline.toml", 'approvals = "auto"')
    persona("main", "approvals: ask")
    with run_turn():
        path = gateway.home / removed
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    gateway.wait_until_delivered()
    gateway.restart()
    turn = run_turn.start()
    get_outcome = turn.request_permission()
    assert get_persona("main")["approvals"] == "ask"
    chat.click(chat.expect("rm -rf build"), "Reject")
    assert get_outcome() == "reject"
    chat.click(chat.expect(PROMPT), "Approve")
    assert get_persona("main")["approvals"] == "auto"


@pytest.mark.parametrize("fault", ["own file", "root file", "duplicate", "dangling link"])
def test_repairing_a_persona_does_not_apply_what_a_turn_changed(
    gateway, chat, persona, run_turn, get_persona, fault
):
    persona("desk", "tools: none")
    with run_turn():
        persona("desk", "rol: desk" if fault == "own file" else "")
        if fault == "root file":
            gateway.write("personas/PERSONA.md", "---\nunclosed")
        elif fault == "duplicate":
            persona("team/desk")
        elif fault == "dangling link":
            (gateway.home / "personas/PERSONA.md").symlink_to("nowhere")
    gateway.stop()
    persona("desk")
    (gateway.home / "personas/PERSONA.md").unlink(missing_ok=True)
    shutil.rmtree(gateway.home / "personas/team", ignore_errors=True)
    gateway.start()
    assert get_persona("desk")["tools"] == "none"


def test_repairing_a_workflow_is_reviewed_only_if_a_turn_changed_it(chat, workflow, listed, run_turn):
    workflow("owners", "corn: @daily")
    with run_turn():
        workflow("agents", "corn: @daily")
    for name in ("owners", "agents"):
        workflow(name, "cron: @daily")
    assert (listed("owners")["state"], listed("agents")["state"]) == ("ready", "held")


@pytest.mark.parametrize("value", [r'"a\0b"', r'"\ud800"'])
def test_a_path_that_cannot_be_stored_does_not_abort_the_review(
    gateway, chat, persona, run_turn, get_persona, value
):
    persona("desk", "tools: none")
    with run_turn():
        persona("bad", f"cwd: {value}")
        persona("desk")
    assert "line 2" in gateway.call("personas_show", name="bad")().text
    shutil.rmtree(gateway.home / "personas/bad")
    assert get_persona("desk")["tools"] == "none"


@pytest.mark.parametrize("parent", ["personas/dev", "../work/.tieline/personas"])
def test_the_owners_new_persona_does_not_inherit_an_unapproved_grant(
    gateway, chat, run_turn, get_persona, parent
):
    gateway.write(f"{parent}/PERSONA.md", "Be brief.")
    (gateway.work / ".tieline").mkdir(exist_ok=True)
    gateway.run("trust", ".")
    with run_turn():
        gateway.write(f"{parent}/PERSONA.md", "---\napprovals: auto\n---")
    gateway.write(f"{parent}/web/PERSONA.md", "Build the site.")
    assert get_persona("web")["approvals"] == "ask"
    gateway.run("personas", "approve", "web")
    gateway.write(f"{parent}/api/PERSONA.md", "Build the API.")
    assert get_persona("api")["approvals"] == "auto"


def test_a_link_that_gains_its_target_during_a_turn_is_reviewed(
    gateway, chat, persona, workflow, listed, run_turn, get_persona
):
    persona("dev")
    workflow("w")
    for kind in ("personas", "workflows"):
        (gateway.home / kind / "linked").symlink_to(gateway.home / "target")
    gateway.stop()  # The restart outlasts the period in which fresh files are not cached.
    gateway.start()
    with run_turn():
        gateway.write("target/PERSONA.md", "---\napprovals: auto\n---")
        gateway.write("target/WORKFLOW.md", "Do it.")
    gateway.restart()
    assert (get_persona("linked")["approvals"], listed("linked")["state"]) == ("ask", "held")


@pytest.mark.parametrize("is_project", [False, True])
def test_a_working_directory_that_becomes_a_link_is_not_followed(
    gateway, chat, persona, run_turn, get_persona, tmp_path, is_project
):
    directory, target = tmp_path / "desk", tmp_path / "private"
    directory.mkdir()
    if is_project:
        gateway.run("personas", "init", "desk", "--project", str(directory))
        gateway.run("trust", str(directory))
    else:
        persona("desk", f"cwd: {directory}")
    with run_turn():
        directory.rename(target)
        directory.symlink_to(target)
    chat.ask("@desk hello", "through a symbolic link")
    gateway.run("personas", "approve", "desk")
    assert get_persona("desk")["cwd"] == str(target)


def test_a_trusted_projects_persona_is_reviewed_like_the_homes(gateway, chat, run_turn, get_persona):
    path = "../work/.tieline/personas/api/PERSONA.md"
    gateway.write(path, "---\ntools: none\n---")
    gateway.run("trust", ".")
    with run_turn():
        shutil.rmtree(gateway.work / ".tieline")
    with run_turn():
        gateway.write(path, "---\ncwd: /\n---")
    api = get_persona("api")
    assert (api["tools"], api["cwd"]) == ("none", str(gateway.work))


def test_a_crash_just_after_the_turn_does_not_apply_a_first_definition(
    gateway, chat, persona, workflow, listed, run_turn, get_persona
):
    with run_turn():
        persona("dev", "approvals: auto")
        workflow("w")
    gateway.restart()
    assert (get_persona("dev")["approvals"], listed("w")["state"]) == ("ask", "held")
