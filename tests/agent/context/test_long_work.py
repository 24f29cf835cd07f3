"""Work that outlasts the context, a budget or an attempt."""

from inhouse.agent.context import prompts
from inhouse.agent.events import Compacted, Discarded, Noted, Noticed, Replied, Shortened, ToolFinished
from tests.scripted import INSISTING, call

TASK = "Count the sheep in every field, née meadow.\n  Keep   this spacing."
TODO = "[x] Open the gate\n[ ] Count them all"


def test_300_steps_fit_in_a_window_of_8k_and_nothing_that_matters_is_lost(inhouse):
    for number in range(300):
        (inhouse.project / f"field{number}").write_text(f"sheep {number}\n" * 20)
    first = ["1. Count.", call("todo", items=TODO), call("write", path="tally.txt", content="0"), "Done?", "Done!"]
    reads = [call("read", path=f"field{number}") for number in range(295)]
    replies = [*first, *reads, call("write", path="done.txt", content="1"), "Done."]
    options = ("--context", "8192", "--plan", "--yes", "--check", "cat done.txt")
    run = inhouse("run", TASK, *options, replies=replies, extras="todo", max_steps=999, max_calls=999)
    assert (run.status, len(run.of(Replied))) == (0, 302)
    assert 10 < len(run.of(Compacted)) < 60
    assert all(TASK in prompt and len(prompt) < 8192 for prompt in run.prompts)
    kept = ("plan:\n1. Count.", f"list:\n{TODO}", "changed:\ntally.txt", "cat: done.txt: No such file or directory")
    assert [text for text in kept if text not in run.prompts[-1]] == []
    rewound = sum(not after.startswith(before) for before, after in zip(run.prompts, run.prompts[1:], strict=False))
    assert rewound == len(run.of(Compacted)) + len(run.of(Shortened))
    assert "sheep 0\n" in inhouse.logs[0].read_text().replace("\\n", "\n")


def test_old_results_are_shortened_in_one_batch_before_anything_is_summarised(inhouse):
    for number in range(16):
        (inhouse.project / f"field{number}").write_text(f"sheep {number} grazes\n" * 120)
    reads = [call("read", path=f"field{number}") for number in range(16)]
    run = inhouse("run", TASK, "--context", "32768", replies=[*reads, "Done."], extras="none")
    assert (run.status, len(run.of(Shortened)), run.of(Compacted)) == (0, 1, [])
    assert all(read in run.prompts[-1] for read in reads)
    assert 0 < run.prompts[-1].count("sheep 0 grazes") < 20
    assert run.prompts[-1].count("sheep 15 grazes") == 120
    assert sum(not after.startswith(before) for before, after in zip(run.prompts, run.prompts[1:], strict=False)) == 1


def test_a_reply_that_runs_into_the_contexts_end_is_given_room_and_asked_for_again(inhouse):
    for number in range(7):
        (inhouse.project / f"field{number}").write_text(f"sheep {number} grazes\n" * 120)
    reads = [call("read", path=f"field{number}") for number in range(7)]
    long = call("write", path="tally", content="x" * 14000)
    run = inhouse("run", TASK, "--context", "32768", replies=[*reads, long, long, "Done."], extras="none")
    assert (len(run.of(Discarded)), len(run.of(Shortened)), run.of(Noticed)) == (1, 1, [])
    assert (inhouse.project / "tally").stat().st_size == 14000


def test_the_model_is_warned_and_its_notes_outlive_the_compaction(inhouse):
    for number in range(40):
        (inhouse.project / f"field{number}").write_text("sheep\n" * 20)
    reads = [call("read", path=f"field{number}") for number in range(40)]
    (bare,) = inhouse("run", "Hi", replies=["Hi."], extras="notes").prompts
    options = {"context": len(bare) + 4500, "extras": "notes"}
    refused = inhouse.start("run", TASK, replies=reads, **options)
    refused.communicate()
    asked_at = next(n for n, request in enumerate(inhouse.requests) if prompts.NOTES["progress"] in request["prompt"])
    run = inhouse("run", TASK, replies=[*reads[:asked_at], "All are white.", "Done."], **options)
    assert [event.text for event in run.of(Noticed)] == [prompts.CONTEXT_LOW]
    assert "Your notes:\nAll are white." in run.prompts[-1]
    assert prompts.NOTES["progress"] not in run.prompts[-1]


def test_the_model_is_told_once_that_its_steps_run_out(inhouse):
    run = inhouse("run", TASK, replies=[call("todo", items=str(n)) for n in range(20)], max_steps=20)
    warning = prompts.BUDGET_LOW.format("steps")
    assert [prompt.count(warning) for prompt in run.prompts[-3:]] == [0, 1, 1]


def test_what_was_cut_from_a_result_can_be_read(inhouse):
    replies = [
        call("bash", command="grep -Hn sheep flock"),
        call("read", path="output:1", offset=2000),
        call("read", path="output:2"),
    ]
    (inhouse.project / "flock").write_text("sheep\n" * 4000)
    cut, rest, missing = inhouse("run", TASK, replies=[*replies, "Done."]).of(ToolFinished)
    assert "flock:2000:" not in cut.output
    assert cut.output.endswith("flock:4000:sheep\n[For the rest, read the path output:1]")
    assert rest.output.startswith("flock:2000:sheep\nflock:2001:")
    assert missing.error


def test_a_failed_attempt_leaves_notes_for_the_next(inhouse):
    wrong = [call("write", path="a", content="1"), *INSISTING]
    replies = [*wrong, "It wants b, not a.", call("write", path="b", content="1"), "Done."]
    run = inhouse("run", TASK, "--check", "cat b", replies=replies, attempts=2)
    assert (run.status, [note.about for note in run.of(Noted)]) == (0, ["failure"])
    assert prompts.DIAGNOSE in run.prompts[2]
    assert "It wants b, not a." in run.prompts[-1]
    assert sorted(path.name for path in inhouse.project.iterdir()) == ["b"]
