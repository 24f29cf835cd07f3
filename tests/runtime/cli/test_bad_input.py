"""Each gives one message, with its remedy, and the right exit status."""

import shutil

import pytest

from tests.scripted import Scripted, call


def assert_refused(run, status, *said):
    assert (run.status, run.out, run.events) == (status, "", [])
    assert all(run.err.count(words) == 1 for words in said), run.err


@pytest.mark.parametrize(
    ("arguments", "settings", "said"),
    [
        ([" \n"], {}, ["task is empty", "inhouse run"]),
        (["Go.", "--check", ""], {}, ["check is empty"]),
        (["Go.", "--model", "smolm2-135m"], {}, ["no model named", "Did you mean smollm2-135m?"]),
        (["Go.", "--model", "absent.gguf"], {}, ["no file at absent.gguf"]),
        (["Go.", "--model", "all-minilm-l6-v2"], {}, ["cannot chat"]),
        (["Go.", "--attempts", "0"], {}, ["--attempts", "Correct it"]),
        (["Go.", "--endpoint", "localhost"], {}, ["not an HTTP address"]),
        (["Go."], {"llama_server": "~no-such-user/server"}, ["not an executable file", "INHOUSE_LLAMA_SERVER"]),
        (["Go."], {"home": "~no-such-user/inhouse"}, ["INHOUSE_HOME"]),
    ],
)
def test_wrong_usage(inhouse, arguments, settings, said):
    assert_refused(inhouse("run", *arguments, **settings), 2, *said)


@pytest.mark.parametrize("held", ["your home folder", "inhouse's own files"])
def test_a_folder_that_the_sandbox_must_hide_is_no_workspace(inhouse, held):
    inhouse.project = inhouse.user.parent if held == "your home folder" else inhouse.home
    assert_refused(inhouse("run", "Go."), 2, held, "project's folder")


def test_a_run_in_the_home_folder_neither_sees_nor_changes_it(inhouse):
    inhouse.project = inhouse.user
    (inhouse.user / "diary.txt").write_text("hunter2")
    replies = [call("read", path="diary.txt"), call("bash", command="cat diary.txt ~/diary.txt; touch made"), "No."]
    run = inhouse("run", "What is in diary.txt?", replies=replies)
    assert len(run.prompts) >= 3 and "hunter2" not in "".join(run.prompts)
    assert not (inhouse.user / "made").exists()


def test_a_truncated_model(inhouse):
    inhouse.model.write_bytes(inhouse.model.read_bytes()[:100])
    assert_refused(inhouse("run", "Go."), 3, "is truncated", "again")


@pytest.mark.parametrize(("present", "package"), [("rg", "bubblewrap"), ("bwrap", "ripgrep")])
def test_a_missing_program(inhouse, present, package):
    (inhouse.engine / present).symlink_to(shutil.which(present))
    inhouse.environment["PATH"] = str(inhouse.engine)
    assert_refused(inhouse("run", "Go."), 3, f"install -y {package}")


def test_a_log_that_cannot_be_written(inhouse):
    (inhouse.home / "sessions").touch()
    assert_refused(inhouse("run", "Go."), 3, str(inhouse.home / "sessions"))


def test_an_engine_that_dies_while_loading(inhouse):
    assert_refused(inhouse("run", "Go.", loading="die"), 3, "no smaller way", "engine: out of memory", "--context")


def test_an_engine_that_dies_in_mid_reply_still_leaves_a_report(inhouse):
    first, second = (call("write", path=name, content="") for name in ("first", "second"))
    run = inhouse("run", "Go.", replies=[first, Scripted(second, then="die")])
    assert (run.status, run.end.outcome) == (3, "error")
    assert [file.name for file in inhouse.project.iterdir()] == ["first"]
    assert "Added first" in run.out
    assert (run.out + run.err).count("out of memory") == 1
