import asyncio
import contextlib
import itertools
import json
import socket

import pytest

from inhouse.agent import log
from inhouse.agent.context import prompts as words
from inhouse.agent.events import Answered, AttemptStarted, Compacted, Finished, Recalled
from inhouse.agent.tools.definition import external_tool
from inhouse.agent.user import nobody
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import history, session, undoing
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.hosting import HostedConversation, Status
from inhouse.serving.chat import Delta, Tool
from tests.scripted import Scripted, call, small_call


@pytest.fixture
def hold(in_process):
    """Gives a conversation to an async function, from a process whose current folder is another."""

    def hold(conversation, *replies, ask=nobody, tools=(), follows=None, **flags):
        in_process.script(*replies)
        paths, shown = in_process.paths, []

        def make(viewer):
            settings = load(paths.settings, **flags)
            return Conversation(in_process.project, paths, settings, viewer, tools=tools, follows=follows)

        async def holding():
            async with contextlib.aclosing(HostedConversation(make, shown.append, ask)) as hosted:
                await conversation(hosted, shown)

        asyncio.run(holding())
        assert not any(request["refusal"] for request in in_process.requests)
        return shown, [request["prompt"] for request in in_process.requests]

    return hold


@pytest.fixture
def fixed_tokens(hold):
    """Measures a prompt whose task is next to nothing. The scripted engine takes a byte for a token."""
    return lambda **flags: len(hold(saying("Hi"), "Hi.", **flags)[1][0].encode())


def saying(*tasks):
    async def conversation(hosted, _):
        for task in tasks:
            await (hosted.say(task) if task else asyncio.to_thread(hosted.conversation.compact))

    return conversation


def test_a_turn_extends_the_prompt_of_the_last_and_is_a_session_of_its_own(hold, in_process, monkeypatch):
    replies = call("write", path="a.txt", content="a"), "Wrote it.", "It has an a.", "Still an a."
    with monkeypatch.context() as patch:
        patch.setattr(history, "records", lambda _: pytest.fail("A turn read the other sessions."))
        shown, prompts = hold(saying("Write a.txt", "What is in it?", None, "And now?"), *replies)
    assert prompts[2].startswith(f"{prompts[1]}Wrote it.") and len(in_process.loads) == 1
    assert [len(item.changes) for item in shown if isinstance(item, Finished)] == [1, 0, 0]
    assert "User: Write a.txt\nYou: Wrote it.\nYou changed a.txt.\nUser: What is in it?" in prompts[3]
    assert "Task: Write a.txt" not in prompts[3]
    turns = history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)
    assert [turn.start.task for turn in turns] == ["Write a.txt", "What is in it?", "And now?"]
    _, (later,) = hold(saying("Again?"), "Yes.", follows=turns[-1])
    assert later.startswith(f"{prompts[3]}Still an a.")


def test_a_long_prompt_and_a_call_show_their_progress(hold):
    # With saved prompts, the fixed part would be read by a request of its own.
    shown, prompts = hold(saying("Write"), call("write", path="a.txt", content="a"), "Done.", saved_prompts_mib=0)
    deltas, length = [item for item in shown if isinstance(item, Delta)], len(prompts[0].encode())
    assert [delta.reading for delta in deltas if delta.reading] == [(0, length), (length // 2, length)]
    assert [delta.calling for delta in deltas if delta.calling][:2] == [16, 24]


def test_earlier_turns_give_way_to_a_summary_when_the_context_is_full(hold, fixed_tokens):
    tasks = "First " + "x" * 3000, "Second " + "y" * 3000
    shown, prompts = hold(saying(*tasks), "One.", "Two.", context=fixed_tokens() + 5500)
    assert [item.inherited for item in shown if isinstance(item, AttemptStarted)] == [0, 2]
    assert any(isinstance(item, Compacted) for item in shown)
    assert "x" * 3000 not in prompts[-1] and "y" * 3000 in prompts[-1] and "You: One." in prompts[-1]


def test_a_cancelled_turn_ends_its_log_and_the_conversation_goes_on(hold):
    async def conversation(hosted, shown):
        turn = asyncio.create_task(hosted.say("Think"))
        while not any(isinstance(item, Delta) and item.text for item in shown) and not turn.done():
            await asyncio.sleep(0.01)
        turn.cancel()
        await asyncio.wait([turn])
        assert turn.cancelled() and shown[-1].outcome == "interrupted"
        assert (await hosted.say("Just answer")).answer == "Four."

    _, prompts = hold(conversation, Scripted("Well", "hang"), "Four.")
    assert "Task: Think" in prompts[1]


def test_a_plugin_is_judged_by_the_rules_and_always_outlasts_the_turn(hold, in_process):
    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = "shout"\ndecision = "ask"\nreason = "Loud."\n')
    asked = []

    async def ask(question):
        asked.append(question.call.name)
        return Answered("always")

    async def shout(_, called):
        return called.arguments["text"].upper()

    tool = external_tool(Tool("shout", "", {"type": "object", "properties": {"text": {"type": "string"}}}), shout)
    replies = call("shout", text="one"), "Done.", call("shout", text="two"), "Done."
    _, prompts = hold(saying("Shout", "Again"), *replies, ask=ask, tools=[tool])
    assert asked == ["shout"] and "ONE" in prompts[1] and "TWO" in prompts[3]


def test_an_endpoint_that_is_down_is_tried_again_by_the_next_turn(hold, monkeypatch):
    async def conversation(hosted, _):
        for _ in range(2):
            with pytest.raises(Problem, match="endpoint"):
                await hosted.say("Hello")

    monkeypatch.delenv("INHOUSE_MODEL")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hold(conversation, endpoint=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_a_turn_that_asked_no_model_is_not_taken_for_a_full_context(hold):
    shown, (prompt,) = hold(saying("Remember that the host is heron.", "Which host?"), "Heron.")
    assert "User: Remember that" in prompt
    assert not [item for item in shown if isinstance(item, Status) and "filling up" in item.text]


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_turn_to_undo_is_the_last_that_still_has_changes(hold, in_process, is_killed):
    writes = (reply for name in "ab" for reply in (call("write", path=name, content="x"), "Done."))
    hold(saying("Write a", "Write b"), *writes)
    first, second = turns = history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)
    if is_killed:
        lines = second.file.read_text().splitlines(keepends=True)
        second.file.write_text("".join(itertools.takewhile(lambda line: '"step_finished"' not in line, lines)))
    undone = [undoing.undo_last(in_process.paths, turns, print, "").files for _ in range(3)]
    assert undone == [("Removed b",), ("Removed a",), ()]
    assert history.turns(in_process.paths, first.conversation) == turns


def test_turns_that_asked_no_model_cost_none_of_the_conversation_and_a_blocked_one_is_never_told(hold, in_process):
    hook = {"hooks": [{"type": "command", "command": "! grep -q hunter2 || exit 2"}]}
    (in_process.home / "hooks.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [hook]}}))
    (in_process.project / "site.ini").touch()  # Only a run that is about a file is recalled.
    ask = "Which host is site.ini for?"
    tasks = ask, f"{ask} Has it hunter2?", "Remember that it is heron.", ask, None, ask
    shown, prompts = hold(saying(*tasks), "None.", "Heron.", "Still heron.")
    assert prompts[1].startswith(f"{prompts[0]}None.") and "Remember that it is heron." in prompts[1]
    assert "hunter2" not in "".join(prompts) and "You: Heron." in prompts[2]
    assert not [item for item in shown if isinstance(item, Recalled) and "episode" in "".join(item.episodes)]
    _, (anew,) = hold(saying(ask), "Heron.")
    assert "episode" in anew and "hunter2" not in anew


@pytest.mark.parametrize("aids", ["none", pytest.param("examples", marks=pytest.mark.small_model)])
def test_the_model_is_told_once_of_the_undo_of_a_turn_before_the_last(hold, in_process, aids):
    write = call if aids == "none" else small_call
    hold(saying("Write a", "Thanks"), write("write", path="a.txt", content="x"), "Done.", "Welcome.", aids="none")
    first, last = history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)
    undoing.undo(in_process.paths, first, print)
    _, prompts = hold(saying("And now?", "And then?"), "Gone.", "Still gone.", follows=last, aids=aids)
    assert [prompt.count("undone changes to a.txt") for prompt in prompts] == [1, 1]


def stored_turns(in_process):
    return history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)


def resume(in_process, record, *replies):
    """Resume a turn as another process would, and return the prompts."""
    in_process.script(*replies)
    paths = in_process.paths
    settings = load(paths.settings)
    conversation = Conversation(in_process.project, paths, settings, Frontend(lambda _: None, nobody, Terminal()))

    async def resuming():
        async with contextlib.aclosing(conversation):
            with session.again(paths, settings, print, record, wait=False) as turn:
                await conversation.carry_out(record.start.task, None, turn)

    asyncio.run(resuming())
    return [request["prompt"] for request in in_process.requests]


def cut_after(record, kind):
    """Leave a log as a kill would that came after its first event of that type."""
    lines = record.file.read_text().splitlines(keepends=True)
    end = next(index for index, line in enumerate(lines) if json.loads(line)["type"] == kind)
    record.file.write_text("".join(lines[: end + 1]))


def test_a_turn_names_its_parent_and_its_log_has_only_its_own_messages(hold, in_process, monkeypatch):
    hold(saying("Elsewhere"), "Fine.")
    hold(saying(*(f"Question {number}" for number in range(5))), *(f"Answer {number}." for number in range(5)))
    conversation = next(history.records(in_process.paths)).conversation
    monkeypatch.setattr(history, "records", lambda _: pytest.fail("Every session was opened."))
    turns = history.turns(in_process.paths, conversation)
    assert [turn.start.parent for turn in turns] == ["", *(turn.start.session for turn in turns[:-1])]
    for number, turn in enumerate(turns):
        stored = turn.file.read_text()
        assert [n for n in range(5) if f"Question {n}" in stored or f"Answer {n}" in stored] == [number]


@pytest.mark.parametrize("index", [None, b"", b"\0\0\0", b"\xff"])
def test_the_index_of_turns_is_made_again_from_the_logs(hold, in_process, index):
    hold(saying("One", "Two"), "1.", "2.")
    before = stored_turns(in_process)
    (file,) = (in_process.paths.sessions / "turns").iterdir()
    file.unlink()
    if index is not None:
        file.write_bytes(index)
    hold(saying("Three"), "3.", follows=before[-1])
    assert file.read_text().split() == [turn.start.session for turn in stored_turns(in_process)]
    assert stored_turns(in_process)[:-1] == before


def test_two_turns_with_one_parent_know_nothing_of_each_other(hold, in_process):
    _, (root, _) = hold(saying("Root", "Left"), "Rooted.", "Went left.")
    _, (right,) = hold(saying("Right"), "Went right.", follows=stored_turns(in_process)[0])
    _, (on,) = hold(saying("On"), "Went on.", follows=stored_turns(in_process)[-1])
    assert right.startswith(f"{root}Rooted.") and on.startswith(f"{right}Went right.") and "Went left." not in on


def test_a_resumed_turn_has_the_prompt_that_it_had_whatever_its_parent_has_gained_since(hold, in_process):
    write = call("write", path="a.txt", content="x")
    hold(saying("Write a"), write, "Done.")
    cut_after(first := stored_turns(in_process)[0], "replied")
    _, (second_prompt,) = hold(saying("What now?"), "Nothing.", follows=first)
    assert "This call was not run" in second_prompt
    cut_after(second := stored_turns(in_process)[1], "attempt_started")
    resume(in_process, first, "Given up.")
    (resumed,) = resume(in_process, second, "Nothing.")
    assert resumed == second_prompt
    _, (third,) = hold(saying("Thanks"), "Welcome.", follows=second)
    assert third.startswith(f"{resumed}Nothing.")


def test_the_news_of_an_undo_keeps_its_place_in_later_prompts(hold, in_process):
    _, prompts = hold(saying("Write a", "Thanks"), call("write", path="a.txt", content="x"), "Done.", "Welcome.")
    first, last = stored_turns(in_process)
    undoing.undo(in_process.paths, first, print)
    assert history.latest_turn(in_process.paths, history.last_in(in_process.paths, in_process.project)) == last
    _, (third, fourth) = hold(saying("Remember that a is gone.", "Now?", "Then?"), "Gone.", "Still.", follows=last)
    assert third.startswith(f"{prompts[-1]}Welcome.") and fourth.startswith(f"{third}Gone.")
    assert third.index("Remembered.") < third.index("undone changes to a.txt") < third.index("Task: Now?")


@pytest.mark.parametrize("damage", ["gone", "first line", "later line", "cut short"])
def test_a_lost_turn_is_reported_once_and_costs_no_other(hold, in_process, damage):
    hold(saying("One", "Two", "Three"), "First answer.", "Second answer.", "Third answer.")
    _, lost, last = stored_turns(in_process)
    head = lost.file.read_text().splitlines(keepends=True)[0]
    lost.file.write_text({"later line": f"{head}oops\n", "cut short": head}.get(damage, "oops\n"))
    if damage == "gone":
        lost.file.unlink()
    shown, (fourth, fifth) = hold(saying("Four", "Five"), "4.", "5.", follows=last)
    assert "First answer." in fourth and "Third answer." in fourth and fifth.startswith(f"{fourth}4.")
    assert sum(isinstance(item, Status) and f"{lost.file} is damaged" in item.text for item in shown) == 1


def test_short_turns_fill_the_context_and_are_compacted_with_the_newest_kept(hold, in_process, monkeypatch):
    tasks = [f"Question {number} {'q' * 200}" for number in range(30)]
    replies = [f"Answer {number}." for number in range(31)]
    options = {"context": 9000, "extras": "todo"}
    shown, prompts = hold(saying(*tasks), *replies, **options)
    compactions = [item for item in shown if isinstance(item, Compacted)]
    rewritten = [number for number in range(1, 30) if not prompts[number].startswith(prompts[number - 1])]
    assert len(rewritten) == len(compactions) > 1
    for number, compaction in zip(rewritten, compactions, strict=True):
        assert len(prompts[number - 1]) > 0.7 * options["context"]
        assert f"You: Answer {number - 1}." in compaction.summary and compaction.summary in prompts[number]
        assert f"assistant\nAnswer {number - 1}." in prompts[number]
        assert "assistant\nAnswer 0." not in prompts[number] and prompts[number].count(words.COMPACTED) == 1
    turns = stored_turns(in_process)
    opened = set()
    read = log.read
    monkeypatch.setattr(log, "read", lambda file: opened.add(file) or read(file))
    _, later = hold(saying("Again"), "Yes.", follows=turns[-1], **{**options, "context": 20000})
    assert later[0].startswith(f"{prompts[-1]}Answer 29.")
    assert turns[-1].file in opened and not opened & {turn.file for turn in turns[: rewritten[0]]}


def test_the_model_is_warned_of_a_filling_context_once_and_not_in_every_turn(hold, fixed_tokens):
    tasks = "Begin", f"Long {'x' * 4700}", "Next", "Last"
    replies = [reply for task in tasks for reply in (call("write", path=task[:4], content="x"), "Done.")]
    shown, prompts = hold(saying(*tasks), *replies, context=fixed_tokens(extras="notes") + 7600, extras="notes")
    assert not any(isinstance(item, Compacted) for item in shown)
    assert [prompt.count(words.CONTEXT_LOW) for prompt in prompts] == [0, 0, 0, 1, 1, 1, 1, 1]


def test_compacting_on_request_writes_one_event_and_runs_the_hooks_of_a_start_again(hold, in_process):
    hook = {"matcher": "compact", "hooks": [{"type": "command", "command": "echo Mind the gap."}]}
    (in_process.home / "hooks.json").write_text(json.dumps({"hooks": {"SessionStart": [hook]}}))
    tasks = f"One {'x' * 900}", "Two", None, "Three", "Four"
    shown, prompts = hold(saying(*tasks), "1.", "2.", "3.", "4.")
    assert [item.kept for item in shown if isinstance(item, Compacted)] == [3]
    assert [prompt.count("Mind the gap.") for prompt in prompts] == [0, 0, 1, 1]
    assert "Task: One" not in prompts[2] and "Task: Two" in prompts[2] and prompts[3].startswith(f"{prompts[2]}3.")


def test_a_sub_agent_inherits_no_turns(hold):
    replies = "It is heron.", call("task", agent="explore", prompt="Look around"), "Nothing here.", "Done."
    _, prompts = hold(saying("Which host?", "Explore"), *replies)
    assert ["heron" in prompt for prompt in prompts] == [False, True, False, True]


def test_new_instructions_cost_none_of_the_conversation(hold, in_process):
    hold(saying("One"), "First answer.")
    (in_process.home / "AGENTS.md").write_text("Be terse.")
    _, (prompt,) = hold(saying("Two"), "2.", follows=stored_turns(in_process)[-1])
    assert "Be terse." in prompt and "assistant\nFirst answer." in prompt


@pytest.mark.small_model
def test_a_small_model_gets_a_recap_for_which_only_the_parent_is_read(hold, in_process):
    hold(saying("Who is one?", "Who is two?"), "Ada.", "Lin.", aids="examples")
    first, second = stored_turns(in_process)
    first.file.unlink()
    shown, (prompt,) = hold(saying("Who is three?"), "Bo.", follows=second, aids="examples")
    assert "conversation:\nUser: Who is one?\nYou: Ada.\nUser: Who is two?\nYou: Lin.\n\n" in prompt
    assert not [item for item in shown if isinstance(item, Status) and "damaged" in item.text]
