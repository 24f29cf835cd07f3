import pytest

from inhouse.agent.code.project_checks import checks_in

UNITTEST = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
PYTEST = "def test_a(): pass\n"


def checks(files):
    return checks_in(files, files.__getitem__)


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"notes.txt": ""}, ()),
        ({"vendor/six/test_six.py": PYTEST, "node_modules/a/a.test.js": "require('node:test')"}, ()),
        ({"test_a.py": UNITTEST}, ("python3 -m unittest",)),
        ({"tests/test_a.py": UNITTEST}, ("python3 -m unittest discover -s tests",)),
        ({"tests/test_a.py": UNITTEST, "pyproject.toml": "[tool.pytest.ini_options]"}, ("python3 -m pytest",)),
        ({"tests/test_a.py": PYTEST, "src/a/__init__.py": ""}, ("PYTHONPATH=src python3 -m pytest",)),
        ({"test_a.py": PYTEST, "Makefile": "X := 1\r\nall test: build\r\n\ttrue\r\n"}, ("make test",)),
        ({"Makefile": "test := 1\n"}, ()),
        ({"package.json": '\ufeff{"scripts": {"test": "jest"}}', "yarn.lock": ""}, ("yarn test",)),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, ()),
        ({"package.json": "[", "a.test.js": "require('node:test')"}, ("node --test",)),
        ({"go.mod": "", "Cargo.toml": "[workspace]"}, ("go test ./...", "cargo test --workspace --no-fail-fast")),
        (
            {"my api/go.mod": "", "web/Cargo.toml": ""},
            ("cd 'my api' && go test ./...", "cd web && cargo test --no-fail-fast"),
        ),
        ({"AGENTS.md": "Run `uv run pytest -q` often.", "Makefile": "test:\n"}, ("uv run pytest -q",)),
        ({"AGENTS.md": "```sh\nnpm test --watch\npytest a.py::one\n$ ./run_tests.sh  # all\n```"}, ("./run_tests.sh",)),
        ({"package.json": '{"scripts": {"test": "mocha --bail test/"}}'}, ("npm test -- --no-bail",)),
    ],
)
def test_the_test_commands_are_found(files, commands):
    assert checks(files).tests == commands


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"pyproject.toml": "[tool.ruff.lint]\n[tool.mypy]"}, ("ruff check .", "mypy .")),
        ({"pyproject.toml": "[tool.ruff]", "Makefile": "lint:\n"}, ("make lint",)),
        ({"package.json": '{"scripts": {"lint": "xo"}}', "tsconfig.json": ""}, ("npm run lint", "npx tsc --noEmit")),
        ({"go.mod": "", "Cargo.toml": ""}, ("go vet ./...", "cargo check")),
    ],
)
def test_the_linters_are_found(files, commands):
    assert checks(files).linters == commands
