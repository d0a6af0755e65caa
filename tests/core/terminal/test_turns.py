from tieline.terminal.turns import Turns


def test_an_answer_waits_for_the_turn_that_it_joined():
    turns = Turns()
    turns.sent("prompt")
    turns.update("prompt", "asking")
    assert turns.asking
    turns.sent("answer")
    assert not turns.asking
    turns.update("answer", "merged")
    assert not turns.asking and not turns.finished
    turns.update("prompt", "done")
    assert turns.finished


def test_a_command_leaves_the_question_open():
    turns = Turns()
    turns.sent("prompt")
    turns.update("prompt", "asking")
    turns.sent("status")
    turns.update("status", "done")
    assert turns.asking


def test_an_earlier_run_neither_fails_nor_holds_this_one():
    turns = Turns()
    turns.update("old", "failed")
    turns.update("older", "working")
    assert turns.finished and not turns.failed


def test_answering_an_earlier_runs_question_makes_its_turn_ours():
    turns = Turns()
    turns.update("old", "asking")
    turns.sent("answer")
    turns.update("answer", "merged")
    assert turns.owns("old") and not turns.finished


def test_picking_from_an_offer_waits_for_the_turn_that_it_starts():
    turns = Turns()
    turns.sent("pick")
    turns.update("pick", "merged")
    assert not turns.finished
    turns.update("pick", "working")
    turns.update("pick", "done")
    assert turns.finished


def test_a_queued_message_does_not_hide_a_later_question():
    turns = Turns()
    turns.sent("first")
    turns.sent("queued")
    turns.update("first", "asking")
    assert turns.asking
