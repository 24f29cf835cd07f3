"""When the model is shown its to-do list again."""

from inhouse.agent.context import todo_list
from inhouse.agent.events import AttemptStarted, Noticed, Replied, ToolFinished
from inhouse.serving.chat import Call, Message, Usage
from tests.scripted import call

OPEN = "[x] Open the gate\n[ ] Count them all"
REPLY = Replied(Message("assistant"), Usage())


def written(items):
    return ToolFinished(Call("todo", {"items": items}), "")


def test_a_list_with_open_items_comes_back_each_time_it_is_out_of_sight():
    events = [written(OPEN)]
    shown_at = []
    for step in range(1, 31):
        events.append(REPLY)
        if notice := todo_list.reminder(events):
            assert notice.endswith(OPEN)
            events.append(Noticed(notice))
            shown_at.append(step)
    assert shown_at == [12, 24]


def test_a_finished_list_and_that_of_an_earlier_attempt_are_not_shown():
    for end in (written("[x] Count them all"), AttemptStarted(2, 2, ())):
        events = [written(OPEN), end, *[REPLY] * 30]
        assert (todo_list.reminder(events), todo_list.unfinished(events)) == ("", "")


def test_a_model_that_stops_with_open_items_is_shown_them_once(inhouse):
    run = inhouse("run", "Count.", replies=[call("todo", items=OPEN), "Done.", "They ran away."])
    assert [event.text for event in run.of(Noticed)] == [todo_list.UNFINISHED + OPEN]
    assert (run.status, run.end.answer) == (0, "They ran away.")
