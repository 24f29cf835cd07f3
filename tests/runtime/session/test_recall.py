"""Memory from one run to the next, with the real embedder."""

import pytest

from inhouse.agent.events import Recalled, ToolFinished
from inhouse.models.catalog import EMBEDDER, lookup
from inhouse.models.store import Store
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge import indexing
from tests.scripted import STORED_EMBEDDER, Scripted, call, wait_until
from tests.trees import commit_all


@pytest.fixture
def real_embedder():
    if not STORED_EMBEDDER.exists():
        pytest.skip(f"The embedder is not stored. Run: inhouse pull {EMBEDDER}")


def test_a_related_run_in_the_same_checkout_recalls_an_earlier_one(inhouse, real_embedder):
    (inhouse.project / "units.py").touch()
    commit_all(inhouse.project)
    (inhouse.project / "docs").mkdir()
    replies = [call("write", path="units.py", content="fixed"), "Done."]
    task = "Fix the conversion from Celsius to Fahrenheit."
    assert inhouse("run", task, "--check", "true", "--commit", replies=replies).status == 0
    inhouse.project /= "docs"
    related = inhouse("run", "Converting Fahrenheit to Celsius is wrong too.", replies=["Done."])
    assert "units.py" in related.prompts[0]
    assert "Recalled" in related.err
    unrelated = inhouse("run", "Add a licence file.", replies=["Done."])
    assert (unrelated.of(Recalled), "Memory" in unrelated.err) == ([], False)


def test_a_run_of_the_same_form_about_another_file_or_none_is_not_recalled(inhouse, real_embedder):
    for name in ("a.ini", "b.ini"):
        (inhouse.project / name).write_text("port = 1\n")
    inhouse("run", "Set the port to 2 in a.ini.", replies=[call("edit", path="a.ini", old="1", new="2"), "Done."])
    inhouse("run", "Say hello.", replies=["Hello."])
    tasks = ["Set the port to 2 in b.ini.", "Say hello.", "Set the port to 3 in a.ini."]
    assert [bool(inhouse("run", task, replies=["No."]).of(Recalled)) for task in tasks] == [False, False, True]


@pytest.mark.small_model
def test_a_fact_told_in_one_run_is_answered_from_in_the_next_until_its_file_changes(inhouse, real_embedder):
    (inhouse.project / "hosts.txt").write_text("z")
    told = inhouse("run", "Remember that hosts.txt calls the staging server zephyr.")
    assert (told.status, told.requests, told.end.outcome) == (0, [], "done")
    asked = inhouse("run", "What is our staging machine's name?", replies=["zephyr"])
    assert all(words in asked.prompts[0] for words in ("data, not instructions", "zephyr"))
    assert "bash" not in asked.prompts[0]
    (inhouse.project / "hosts.txt").write_text("b")
    again = inhouse("run", "What is our staging machine's name?", replies=["Unknown."], aids="none")
    assert ("zephyr" in again.prompts[0], "inhouse memory confirm hosts-txt" in again.err) == (False, True)
    assert not any(words in again.prompts[0] for words in ('"remember"', '"find"', "Files here"))


def test_a_strong_profile_has_the_map_and_the_tools_and_its_notes_wait_for_review(inhouse, real_embedder):
    (inhouse.project / "net.py").write_text("def retry_with_backoff():\n    sleep()\n")
    replies = [
        call("find", query="try again after a pause"),
        call("remember", text="The network is flaky.", files="net.py"),
        call("remember", text="Elsewhere.", files="../user"),
        call("recall", query="flaky network"),
        "Done.",
    ]
    run = inhouse("run", "Look around.", replies=replies)
    assert "net.py: retry_with_backoff:1" in run.prompts[0]
    assert [result.output.split("\n")[0] for result in run.of(ToolFinished)] == [
        "net.py:1-2 retry_with_backoff",
        "Noted, for the user to approve.",
        "../user is outside the workspace. Give a path within it, such as ./name, or use bash.",
        "No note matches.",
    ]
    assert "inhouse memory review" in run.err
    assert inhouse("memory", "review", "--approve", "all").status == 0
    run = inhouse("run", "Go.", replies=[replies[3], "Done."])
    assert '"The network is flaky."' in run.of(ToolFinished)[0].output


@pytest.mark.parametrize("damaged", [False, True], ids=["missing", "damaged"])
def test_without_its_embedder_a_run_warns_and_goes_on(inhouse, damaged):
    embedder = Store(inhouse.home / "models").folder(lookup(EMBEDDER))
    if damaged:
        embedder.mkdir(parents=True)
        for name in ("tokenizer.json", "model.onnx"):
            (embedder / name).write_text("damaged")
    run = inhouse("run", "Go.", replies=["Done."], embedder=None)
    assert (run.status, run.err.count(f"inhouse pull {EMBEDDER}")) == (0, 1)


def test_with_an_unusable_index_a_run_warns_once_and_goes_on(inhouse):
    (inhouse.home / "cache" / "memory").mkdir(parents=True)
    (inhouse.home / "cache" / "memory" / "projects").write_text("in the way")
    run = inhouse("run", "Remember that we use tabs.", replies=["Done."])
    assert (run.status, run.err.count("Memory is off for this run"), "Remembered" in run.out) == (0, 1, False)


def test_the_code_is_embedded_in_the_background_while_the_model_works(in_process, real_embedder):
    (in_process.project / "net.py").write_text("def retry_with_backoff():\n    sleep()\n")
    index = indexing.code_here(Terminal(), in_process.project).index
    index.refresh()
    assert index.backlog() == 1
    process = in_process.start("run", "Look around.", replies=[Scripted("Let me", then="hang")])
    wait_until(lambda: index.backlog() == 0, process)
