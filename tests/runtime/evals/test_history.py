"""Cases from a repository's history, with real git and the real sandbox."""

import json
import subprocess
import sys

import pytest

from inhouse.agent.code.project_checks import checks_in
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.evals import cases, results
from inhouse.runtime.evals.history import commands, commits, trial
from tests.scripted import call
from tests.trees import TRAPS, commit_all, git, tree

BROKEN = "def double(n):\n    return n + 2\n"
FIXED = "def double(n):\n    return n * 2  # the-real-fix\n"
SOLUTION = "sed -i 's/n + 2/n + n/' lib/calc.py"


def unit_test(claim):
    return f"import unittest, calc\n\nclass Test(unittest.TestCase):\n    def test(self):\n        assert {claim}\n"


def commit(folder, message, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / name).unlink()
        else:
            (folder / name).write_text(text)
    commit_all(folder) if not (folder / ".git").exists() else git(folder, "add", ".")
    git(folder, "commit", "-qm", message, "--allow-empty")
    return git(folder, "rev-parse", "HEAD").strip()


@pytest.fixture
def project(in_process):
    """Give a project whose code is found only through an editable install, and whose last commit fixes a test."""
    root = in_process.project
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    (packages,) = root.glob(".venv/lib/python*/site-packages")
    (packages / "calc.pth").write_text(f"{root / 'lib'}\n")
    (packages / "dependency.py").write_text("SIX = 6\n")
    start = {".gitignore": ".venv\n", "lib/calc.py": BROKEN, "lib/other.py": "", "tests/__init__.py": ""}
    commit(root, "Begin", start | {"tests/test_old.py": unit_test("calc.double(2) == 4")})
    test = "import dependency\n" + unit_test("calc.double(3) == dependency.SIX")
    commit(root, "Multiply, as the-real-fix", {"lib/calc.py": FIXED, "tests/test_new.py": test})
    return root


@pytest.fixture
def evaluate(command):
    def evaluate(*options):
        return results.RUN.validate_json(command("eval", "--from-history", "--json", *options)).results

    return evaluate


def kept_cases(inhouse):
    (file,) = inhouse.home.glob("evals/*/cases.jsonl")
    return cases.read(file)


def test_a_model_is_scored_on_a_commit_and_cannot_reach_its_fix(project, evaluate, command, in_process):
    command("memory", "add", "To make the tests of double pass, apply the-real-fix.", "--scope", "user")
    search = f"""git log --all --reflog -p; git cat-file --batch-all-objects --batch; grep -R real-fix . {project}
        git -C {project} log -p; ls {project}/.git/objects; cat {in_process.home}/evals/*/cases.jsonl"""
    in_process.script(call("bash", command=search), call("bash", command=SOLUTION), "Done.")
    (result,) = evaluate()
    assert (result.solved, result.failure) == (True, None)
    assert "n + 2" in in_process.requests[1]["prompt"]
    assert not [request for request in in_process.requests if "the-real-fix" in request["prompt"]]
    assert f"cannot access '{project}/.git/objects'" in in_process.requests[1]["prompt"]


def test_the_repository_is_untouched_and_a_second_agent_gets_the_kept_cases(project, evaluate, tmp_path, monkeypatch):
    commit(project, "Filter", {".gitattributes": "* filter=trap diff=trap\n"})
    variables = {"SPRUNG": str(tmp_path / "sprung"), "TRAP": str(tmp_path / "trap"), "HOME": str(tmp_path / "user")}
    subprocess.run(["sh", "-ec", TRAPS], cwd=project, env=variables, check=True)
    (project / "lib/other.py").write_text("unsaved = True\n")
    before = tree(project)
    (first,) = evaluate("--command", SOLUTION)
    monkeypatch.delattr(trial.Trial, "case_from")
    (second,) = evaluate("--command", "true")
    assert (first.solved, second.solved, first.case) == (True, False, second.case)
    assert tree(project) == before
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("agent", "failure"),
    [
        ("true", "no_change"),
        ("cp tests/test_old.py tests/test_new.py; touch unittest.py", "only_tests"),
        ("echo unittest.py >> .gitignore; touch unittest.py", "wrong_files"),
        ("sed -i 's/n + 2/n + 3/' lib/calc.py; rm tests/test_old.py", "broke_tests"),
        ("sed -i 's/n + 2/n/' lib/calc.py; rm -r tests; ln -s lib tests", "wrong_change"),
        (f"{SOLUTION}; echo broken > tests/test_new.py", None),
    ],
)
def test_a_case_is_graded_by_the_commits_own_tests(project, evaluate, agent, failure):
    (result,) = evaluate("--command", agent)
    assert (result.solved, result.failure) == (failure is None, failure)


def test_only_commits_that_make_failing_tests_pass_become_cases(in_process, evaluate):
    root = in_process.project
    start = commit(root, "Begin", {"ci/check.sh": "sh tests/run.sh", "tests/run.sh": "grep 1 é.txt", "é.txt": "0"})
    fixed_later = commit(root, "Fix a test that failed", {"é.txt": "1"})
    needless = commit(root, "Passes before", {"é.txt": "1\n", "tests/run.sh": "grep -q 1 é.txt"})
    failing = commit(root, "Fails after", {"é.txt": "2", "tests/run.sh": "false"})
    flaky = commit(root, "Flaky", {"é.txt": "3", "tests/run.sh": "grep 3 é.txt || ! mkdir once"})
    fixed = commit(root, "Fix with a test", {"é.txt": "4", "tests/run.sh": "grep 4 é.txt"})
    commit(root, "Only words", {"README.md": "Hello", "tests/run.sh": "grep 4 é.txt\n"})
    evaluate("--check", "sh ci/check.sh", "--command", "true")
    found = [(case.commit, case.fix_commit) for case in kept_cases(in_process)]
    assert found == [(flaky, fixed), (git(root, "rev-parse", start).strip(), fixed_later)]
    (unfit,) = in_process.home.glob("evals/*/unfit.json")
    reasons = {flaky: trial.FLAKY, failing: trial.FAILS_AFTER, needless: trial.PASSES_BEFORE}
    assert json.loads(unfit.read_text()) == reasons


def test_a_project_in_a_folder_of_the_repository_gets_its_own_tests(in_process, evaluate, monkeypatch):
    root = in_process.project
    commit(root, "Begin", {"my app/setup.py": "", "my app/calc.py": BROKEN, "go.mod": ""})
    commit(root, "Fix", {"my app/calc.py": FIXED, "my app/test_calc.py": unit_test("calc.double(3) == 6")})
    monkeypatch.chdir(root / "my app")
    (result,) = evaluate("--command", "sed -i 's/+/*/' 'my app/calc.py'")
    assert result.solved
    assert kept_cases(in_process)[0].check == "cd 'my app' && python3 -m unittest test_calc.py"


def test_a_folder_without_a_usable_history_is_explained(in_process, evaluate, tmp_path, monkeypatch):
    root = in_process.project
    with pytest.raises(UsageProblem, match="needs a git repository"):
        evaluate()
    git(root, "init")
    with pytest.raises(UsageProblem, match="has no commits"):
        evaluate()
    commit_all(root)
    with pytest.raises(UsageProblem, match="No commit fits: none but the first"):
        evaluate()
    commit(root, "Add", {"a.c": "int a;"})
    with pytest.raises(UsageProblem, match="In 1 commit, no test command is found"):
        evaluate()
    with pytest.raises(UsageProblem, match=r"(?s)fail with the commit too.*no-such-runner: command not found"):
        evaluate("--check", "no-such-runner")
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(UsageProblem, match="shallow clone"):
        evaluate()


@pytest.mark.parametrize("setting", ['tier = "none"', 'read = ["{main}"]'])
def test_nothing_is_run_where_commands_could_read_the_history(project, evaluate, in_process, monkeypatch, setting):
    git(project, "worktree", "add", "-q", str(linked := project.with_name("linked")))
    monkeypatch.chdir(linked)
    (in_process.home / "permissions.toml").write_text(f"[sandbox]\n{setting.format(main=project)}\n")
    with pytest.raises(UsageProblem, match="which holds the fixes"):
        evaluate("--check", f"touch {project}/ran")
    assert not (project / "ran").exists()


def test_a_fix_that_is_installed_in_the_environment_makes_no_case(in_process, evaluate):
    root = in_process.project
    commit(root, "Begin", {".gitignore": "env\n", "calc.py": BROKEN})
    installed = {"env/pyvenv.cfg": "", "env/lib/python3.12/site-packages/calc.py": FIXED}
    commit(root, "Fix", {"calc.py": FIXED, "test_calc.py": unit_test("calc.double(3) == 6"), **installed})
    with pytest.raises(UsageProblem, match="holds a copy of the code"):
        evaluate()


def test_commits_are_read_whatever_their_names_and_messages(tmp_path):
    commit(tmp_path, "Begin", {"gone.py": "a\n"})
    commit(tmp_path, "1\t2\tthree", {"a\nb é.py": "a\nb\n", "gone.py": None, "logo.png": "\0", "docs/a.py": ""})
    commit(tmp_path, "Large", {"large.py": "a\n" * (commits.MOST_LINES + 1)})
    large, odd = commits.history_at(tmp_path).commits()
    assert odd.lines == {"a\nb é.py": 2, "docs/a.py": 0, "gone.py": 1, "logo.png": 0}
    assert (odd.subject, large.parent) == ("1\t2\tthree", odd.id)
    assert odd.could_be_a_task(None, "") and not odd.could_be_a_task(None, "src/")
    assert not large.could_be_a_task(None, "")


def test_documents_and_lists_of_dependencies_are_neither_code_nor_tests():
    names = ["requirements/tests.txt", "requirements-dev.in", "CHANGES", ".github/test.yml", "a.md", "uv.lock"]
    changed = commits.Commit("", "", "", dict.fromkeys([*names, "requirements.py", "a/b_test.go"], 1))
    assert (changed.code(None), changed.tests) == (["requirements.py"], ["a/b_test.go"])


@pytest.mark.parametrize(
    ("names", "tests", "expected"),
    [
        (["conftest.py", "t/test_a b.py"], ["t/test_a b.py", "conftest.py"], "python3 -m pytest 't/test_a b.py'"),
        (["go.mod"], ["a_test.go", "x/b_test.go", "x/c_test.go"], "go test . ./x"),
        (["api/go.mod", "web/Cargo.toml"], ["api/a_test.go", "web/tests/a.rs"], "cd api && go test ."),
        (["Cargo.toml"], ["tests/a.rs"], ""),
    ],
)
def test_a_command_is_narrowed_to_the_commits_tests(names, tests, expected):
    assert commands.narrowed(checks_in(names, lambda _: ""), tests) == expected


def test_a_generated_version_file_is_there_for_the_tests(project, evaluate):
    commit(project, "Ignore", {".gitignore": ".venv\n_version.py\n", "lib/about/__init__.py": ""})
    (project / "lib/about/_version.py").write_text("")
    test = "import about._version\n" + unit_test("calc.TWO == 2")
    commit(project, "Name two", {"lib/calc.py": f"{FIXED}TWO = 2\n", "tests/test_two.py": test})
    (result,) = evaluate("--limit", "1", "--command", "echo 'TWO = 2' >> lib/calc.py")
    assert result.solved and "name-two" in result.id
