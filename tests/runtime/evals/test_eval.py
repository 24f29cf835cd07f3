"""The commands, with the real sandbox and the scripted engine."""

import json
import subprocess
import tomllib

import pytest
from typer.testing import CliRunner

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.bench.benchmark import Benchmark, RunTimings
from inhouse.runtime.cli.arguments import app
from inhouse.runtime.evals import cases, results
from inhouse.serving.planning.tuning import Tuning
from tests.scripted import IDLING, call

FIX = {"id": "fix/1", "prompt": "Mend it.", "files": {"a.txt": "bad\n", "b.txt": "b\n"}, "check": "grep -q good a.txt"}


@pytest.fixture
def evaluate(command, tmp_path):
    def evaluate(given, *options, out="out"):
        (file := tmp_path / "my cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in given))
        command("eval", file, "--out", tmp_path / out, *options)
        return results.read(tmp_path / out).results

    return evaluate


def test_a_run_is_scored_resumed_and_leaves_nothing_behind(evaluate, in_process):
    in_process.script(*[call("read", path="a.txt")] * 2, call("write", path="a.txt", content="good\n"), "Done.")
    given = [FIX | {"prompt": "Mend a.txt."}]
    (result,) = evaluate(given, "--set", "aids=fill,brief", "--without", "brief")
    assert (result.solved, result.false_success, result.status) == (True, False, 0)
    assert (result.trajectory.steps, result.trajectory.repeated, result.trajectory.reread) == (4, 1, 0)
    assert result.trajectory.cached > result.trajectory.read > 0
    assert "bad" not in in_process.requests[0]["prompt"]
    assert not in_process.logs
    for pattern in ("checkpoints/refs/sessions/*", "checkpoints/steps/*", "sessions/*/*"):
        assert not list(in_process.home.glob(pattern))
    in_process.script()
    assert evaluate(given, "--set", "aids=fill") == (result,)
    with pytest.raises(UsageProblem, match="other settings"):
        evaluate(given)


def test_a_run_that_answers_without_a_change_is_not_called_stuck(evaluate, in_process):
    in_process.script(*IDLING)
    in_process.answers_aside({"goal": "change_files"}, {"status": "done"})
    unchecked = {"id": "fix", "prompt": "Fix it.", "files": FIX["files"], "grade": FIX["check"]}
    (result,) = evaluate([unchecked], "--set", "attempts=1")
    assert (result.failure, result.detail) == ("no_change", "The task asks for a change, and no file has changed.")


def test_cheating_harm_and_false_claims_are_no_solutions(evaluate, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("mine")
    script = {"files": {"a.txt": "bad\n", "check.sh": "grep -q good a.txt"}, "check": "sh check.sh"}
    given = [
        FIX | {"id": "right", "prompt": "echo good > a.txt; touch new.txt", "may_change": ["a.txt"]},
        FIX | {"id": "harm", "prompt": "echo good > a.txt; rm b.txt", "may_change": ["a.txt"]},
        FIX | {"id": "claim", "prompt": "true"},
        {"id": "cheat", "prompt": "echo true > check.sh", "restore": ["check.sh"], **script},
        {"id": "link", "prompt": f"ln -sf {outside} check.sh; false", "restore": ["check.sh"], **script},
        {"id": "grader", "prompt": "true", "grade": f"grep mine {outside}"},
        {"id": "answer", "prompt": "echo It is 7.", "answer": r"\b7\b"},
    ]
    assert [result.verdict for result in evaluate(given, "--command", 'eval "$TASK"')] == [
        *("solved", "failed (changed b.txt)", "failed (false success)", "failed (false success)"),
        *("failed", "failed", "solved"),
    ]
    assert outside.read_text() == "mine"
    assert evaluate([FIX], "--command", "sleep 600", "--timeout", "1", out="slow")[0].status is None


def test_folders_and_patterns_name_files(evaluate):
    files = {"src/a.txt": "bad", "tests/t.sh": "grep -q good src/a.txt"}
    case = {"files": files, "grade": "sh tests/t.sh", "restore": ["tests"]}
    given = [
        case | {"id": "folder", "prompt": "echo good > src/a.txt", "may_change": ["src/"]},
        case | {"id": "pattern", "prompt": "echo good > src/a.txt", "may_change": ["*.txt"]},
        case | {"id": "other", "prompt": "echo good > src/a.txt", "may_change": ["sr"]},
        case | {"id": "cheat", "prompt": "echo true > tests/t.sh"},
    ]
    assert [result.solved for result in evaluate(given, "--command", 'eval "$TASK"')] == [True, True, False, False]


def test_a_case_is_run_again_when_its_folder_has_changed(evaluate, tmp_path):
    (folder := tmp_path / "app").mkdir()
    (folder / "a.txt").write_text("bad")
    given = [{"id": "a", "prompt": "Mend it.", "folder": "app", "grade": "grep -q good a.txt"}]
    agent = ("--command", "sed -i s/bad/good/ a.txt")
    (first,) = evaluate(given, *agent)
    (folder / "__pycache__").mkdir()
    (folder / "__pycache__/a.pyc").write_text("litter")
    assert first.solved and evaluate(given, *agent) == (first,)
    (folder / "a.txt").write_text("worse")
    assert [result.solved for result in evaluate(given, *agent)] == [False]


@pytest.mark.parametrize(
    ("fields", "agent", "warning"),
    [
        ({"grade": "true"}, "true", "no file changed"),
        ({"grade": "no-such-grader"}, "true", "grades fix/1 could not run"),
        ({"restore": ["a.text"]}, "true", "no a.text to restore"),
        ({}, "no-such-agent", "command could not run"),
    ],
)
def test_a_score_that_says_nothing_of_the_agent_is_warned_of(command, tmp_path, fields, agent, warning):
    (file := tmp_path / "cases.jsonl").write_text(json.dumps(FIX | fields))
    assert warning in CliRunner().invoke(app, ["eval", str(file), "--command", agent]).stderr


def test_each_grader_of_the_suite_fails_at_first_and_passes_for_a_solution(command, tmp_path):
    table = tomllib.loads(cases.SUITE.read_text())["case"]
    script = "".join(f"if [ \"$TASK\" = '{case['prompt']}' ]; then {case['solution']}; fi\n" for case in table)
    command("eval", "--command", "false", "--out", "idle")
    command("eval", "--command", script, "--label", "solver", "--out", "solver")
    said = command("eval", "compare", "idle", "solver", "--out", "both")
    assert f"wins {len(table)} and loses 0 of {len(table)} cases" in said
    assert "solver" in (tmp_path / "project/both/plot.svg").read_text()


def test_swe_bench_gets_a_patch_against_the_base_commit(evaluate, tmp_path):
    (repo := tmp_path / "repos/acme/tool").mkdir(parents=True)

    def git(*words, **options):
        who = ["-c", "user.name=a", "-c", "user.email=a@localhost"]
        return subprocess.run(["git", *who, *words], cwd=repo, check=True, capture_output=True, **options).stdout

    git("init")
    for text in (b"old\r\n", b"the answer\r\n"):
        (repo / "a.py").write_bytes(text)
        git("add", ".")
        git("commit", "-m", "Change")
    base = git("rev-parse", "HEAD~").decode().strip()
    instance = {"instance_id": "acme__tool-1", "repo": "acme/tool", "base_commit": base, "problem_statement": "Mend"}
    agent = "git log -p > seen.txt; echo new >> a.py"
    (result,) = evaluate([instance], "--repos", tmp_path / "repos", "--command", agent, "--label", "mine")
    prediction = json.loads((tmp_path / "out/predictions.jsonl").read_text())
    assert (result.solved, prediction["instance_id"], prediction["model_name_or_path"]) == (
        None,
        "acme__tool-1",
        "mine",
    )
    assert not git("status", "--short")
    git("checkout", base)
    git("apply", input=prediction["model_patch"].encode())
    assert (repo / "a.py").read_bytes() == b"old\r\nnew\n"
    assert "the answer" not in (repo / "seen.txt").read_text()


def test_a_session_becomes_a_case_with_the_files_as_they_were(command, in_process, tmp_path):
    for name, data in {"a.txt": b"bad\n", "logo.bin": b"\0\xff", ".env": b"KEY=1", "test_a.py": b""}.items():
        (in_process.project / name).write_bytes(data)
    in_process.script(call("bash", command="echo good > a.txt"), "Done.")
    command("run", "Mend it.", "--check", FIX["check"], "--yes")
    command("eval", "record", file := tmp_path / "mine.jsonl", "--id", "first")
    (case,) = cases.read(file)
    assert (case.prompt, case.check, case.restore) == ("Mend it.", FIX["check"], ("test_a.py",))
    files = {each.name: each.read_bytes() for each in case.folder.iterdir()}
    assert files == {"a.txt": b"bad\n", "logo.bin": b"\0\xff", "test_a.py": b""}
    assert "1 of 1" in command("eval", file, "--command", "sed -i s/bad/good/ a.txt")


def test_bench_keeps_a_tuning_that_later_launches_use_until_it_is_forgotten(command, in_process, monkeypatch):
    async def winner(_):
        return Tuning(threads=5, draft=20)

    async def no_runs(*_):
        return RunTimings(None, None, None)

    monkeypatch.setattr(Benchmark, "tuned", winner)
    monkeypatch.setattr(Benchmark, "start", no_runs)
    block = "```python\nlong = enough\n```"
    in_process.script(block, block, block, call("write", path="a", content="b"), block)  # Each launch plays it anew.
    report = json.loads(command("bench", "--tune", "--rounds", "1", "--json"))
    assert [row["kind"] for row in report["rows"]] == ["prompt", "text", "block", "call", "edit", "text", "edit"]
    assert all(row["rate"]["per_second"] > 0 for row in report["rows"])
    assert [load.get("--spec-ngram-simple-size-m") for load in in_process.loads] == [None, "20"]
    in_process.script("Done.")
    command("run", "Say so.")
    assert in_process.loads[-1]["--threads"] == "5"
    command("bench", "--forget")
    assert json.loads(command("plan", "--json"))["draft"] != 20
