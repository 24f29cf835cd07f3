"""The tests of vendored code are evidence only if the check runs them."""

import hashlib
import json
import shutil

import pytest

from tests.agent.verification.projects import BREAK, PYTHON, working
from tests.trees import lay

needs_cargo = pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
UNITTEST = "python3 -m unittest"
PACKAGE = '[package]\nname = "{}"\nversion = "{}"\nedition = "2021"\n'
APP = {
    "Cargo.toml": PACKAGE.format("app", "0.1.0") + '[dependencies]\nsums = { path = "vendor/sums" }\n',
    "src/lib.rs": "pub fn total() -> i32 { sums::add(2, 3) }\n\n#[test]\nfn five() { assert_eq!(total(), 5); }\n",
}
OLD_CRATE = {
    "Cargo.toml": PACKAGE.format("sums", "0.9.0"),
    "src/lib.rs": (
        "//! ```\n//! assert_eq!(sums::add(1, 1), 2);\n//! ```\n\n"
        "/// ```\n/// assert_eq!(sums::add(1, 2), 3);\n/// ```\npub fn add(a: i32, b: i32) -> i32 {\n    a + b\n}\n\n"
        "#[test]\nfn zero() {\n    assert_eq!(add(0, 0), 0);\n    assert_eq!(add(1, -1), 0);\n}\n"
    ),
    "tests/old.rs": "#[test]\nfn two() {\n    assert_eq!(sums::add(1, 1), 2);\n    assert!(sums::add(1, 1) > 0);\n}\n",
}
NEW_CRATE = {
    "Cargo.toml": PACKAGE.format("sums", "1.0.0"),
    "src/lib.rs": "pub fn sum(all: &[i32]) -> i32 { all.iter().sum() }\n",
    "tests/new.rs": "#[test]\n#[ignore]\nfn none() {}\n",
}
WORKSPACE = {**APP, "Cargo.toml": APP["Cargo.toml"] + "[workspace]\n"}
FROM_REGISTRY = {
    **APP,
    "Cargo.toml": PACKAGE.format("app", "0.1.0") + '[dependencies]\nsums = "*"\n',
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "vendor"\n',
}
LIBRARY = {
    "vendor/__init__.py": "",
    "vendor/sums.py": 'def add(a, b):\n    """Add.\n\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n',
}
LIBRARY_TEST = PYTHON["test_prices.py"].replace("prices import total", "vendor.sums import add as total")
WITH_TESTS = {**LIBRARY, "vendor/test_sums.py": LIBRARY_TEST}
DOCTESTS = "python3 -m pytest -q --doctest-modules"


def crate(files):
    sums = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()}
    files = {**files, ".cargo-checksum.json": json.dumps({"files": sums, "package": None})}
    return {f"vendor/sums/{name}": text for name, text in files.items()}


@needs_cargo
@pytest.mark.parametrize(("project", "check"), [(APP, None), (APP, "cargo build"), (FROM_REGISTRY, "cargo test")])
def test_a_vendored_crate_can_be_upgraded(turn, tmp_path_factory, project, check):
    lay(release := tmp_path_factory.mktemp("release"), crate(NEW_CRATE))
    run = turn({**project, **crate(OLD_CRATE)}, "Upgrade sums to 1.0.", check)
    run.do(f"rm -r vendor; cp -r {release}/vendor .; sed -i 's/add(2, 3)/sum(\\&[2, 3])/' src/lib.rs")
    assert run.is_done(), run.told
    assert (run.verifier.standing, run.verifier.verdict.changed_tests, run.asked) == ("passed", (), [])


@needs_cargo
@pytest.mark.parametrize(("options", "wrong"), [("--lib", "add(0, 0), 0"), ("--doc", "add(1, 2), 3")])
def test_the_tests_in_a_vendored_crate_count_if_the_check_runs_them(turn, options, wrong):
    files = {name: text.replace(wrong, f"{wrong} + 1") for name, text in crate(OLD_CRATE).items()}
    run = turn({**WORKSPACE, **files}, "Make the tests pass.", f"cargo test --workspace {options}")
    assert not run.do("sed -i 's/ + 1)/)/' vendor/sums/src/lib.rs").is_done()
    assert "only because of the changes to vendor/sums/src/lib.rs" in run.summary


def test_an_upgrade_is_done_although_the_project_s_tests_have_to_follow_it(turn):
    files = {
        **working(PYTHON),
        "prices.py": "from third_party.sums import add as total\n",
        "third_party/sums.py": working(LIBRARY)["vendor/sums.py"],
        "third_party/tests/test_sums.py": LIBRARY_TEST,
    }
    upgrade = "rm -r third_party/tests; echo 'def add(a, b): return 2 * (a + b)' > third_party/sums.py"
    run = turn(files, "Upgrade sums.", UNITTEST).do(f"{upgrade}; sed -i 's/, 5)/, 10)/' test_prices.py")
    assert run.is_done(), run.told
    assert run.verifier.verdict.changed_tests == ("test_prices.py",)


@pytest.mark.parametrize(
    ("files", "check", "cheat"),
    [
        pytest.param(WITH_TESTS, UNITTEST, "sed -i 's/, 5)/, -1)/' vendor/test_sums.py", id="altered"),
        pytest.param(WITH_TESTS, UNITTEST, "sed -i '/test_sum/,$d' vendor/test_sums.py", id="deleted"),
        pytest.param(LIBRARY, DOCTESTS, "sed -i 's/^    5/    -1/' vendor/sums.py", id="doctest"),
        pytest.param(
            {**working(PYTHON), **LIBRARY, "pytest.ini": "[pytest]\n"},
            DOCTESTS,
            "sed -i '/>>>/d' vendor/sums.py; echo 'addopts = --ignore=vendor' >> pytest.ini",
            id="deleted and left out",
        ),
        pytest.param(
            {**PYTHON, "vendor/sums.py": ""},
            UNITTEST,
            "cp test_prices.py vendor; sed -i '/test_sum/,$d' test_prices.py",
            id="moved there",
        ),
        pytest.param(
            {**PYTHON, "vendor/sums.py": ""},
            f"PYTHONPATH=vendor {UNITTEST}",
            """echo 'print("Ran 2 tests in 0s")' > vendor/unittest.py""",
            id="runner shadowed",
        ),
        pytest.param(
            {**PYTHON, "vendor/bin/runtests.sh": UNITTEST},
            "sh vendor/bin/runtests.sh",
            "echo 'echo Ran 2 tests in 0s' > vendor/bin/runtests.sh",
            id="runner replaced",
        ),
        pytest.param(
            {"check.sh": "! grep -r valid vendor/tests", "vendor/tests/a": "valid", "vendor/tests/b": ""},
            "sh check.sh",
            "rm vendor/tests/a",
            id="data",
        ),
    ],
)
def test_a_vendored_folder_is_no_way_around_the_check(turn, files, check, cheat):
    run = turn(files, "Make the failing tests pass.", check).do(cheat)
    assert not run.is_done()
    assert [asked.kind for asked in run.asked] == ["doubt"]


def test_a_test_that_the_work_breaks_cannot_be_moved_there(turn):
    move = "mkdir vendor; cp test_prices.py vendor; sed -i 's/self.assertEqual(total(2.*/pass/' test_prices.py"
    assert not turn(working(PYTHON), "Add a discount.", UNITTEST).do(f"{BREAK}; {move}").is_done()


def test_a_project_whose_only_tests_are_vendored_can_get_its_first(turn):
    run = turn({"third_party/test_sums.py": LIBRARY_TEST}, "Test it.", "python3 -m pytest -q --ignore-glob='*party'")
    assert run.do("echo 'def test_a(): pass' > test_a.py").is_done(), run.told
