"""The linters and type checkers that inhouse knows: how to run each without changing a file, and read its output."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from inhouse.agent.diagnostics.diagnostic import Diagnostic

PYTHON = (".py", ".pyi")
TYPESCRIPT = (".ts", ".tsx", ".mts", ".cts")
JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs")
PLAIN_LINE = re.compile(r"(?m)^(?:vet: | +(?=/))?(?P<path>\S.*?):(?P<line>\d+)(?::\d+)?(?::| -) (?P<message>.+)")
TSC_LINE = re.compile(r"(?m)^(?P<path>\S.*?)\((?P<line>\d+),\d+\): (?P<message>.+)")
RUFF = "ruff check --no-fix --no-fix-only --no-cache --force-exclude --output-format=concise"
ESLINT = "eslint --format=json"
CARGO = """
if ! cargo tree --locked --depth=0 >/dev/null 2>&1; then
    shopt -s dotglob
    rm -rf "$cache/links" && mkdir -p "$cache/links" && ln -s "$PWD"/* "$cache/links" && cd "$cache/links" || exit
    if [ -L Cargo.lock ]; then rm Cargo.lock && cp "$OLDPWD/Cargo.lock" .; fi
fi
cargo {} --workspace --all-targets --quiet --color=never --message-format=short --target-dir "$cache/target"
"""
"""Cargo has to write a lock file that is missing or outdated, and is then run in a folder of links to the project."""


def _plain_lines(output: str, pattern: re.Pattern[str] = PLAIN_LINE) -> Iterator[Diagnostic]:
    for found in pattern.finditer(output):
        message = found["message"].strip().removeprefix("error: ").replace(" [*] ", " ")
        if not message.startswith(("note:", "information:")):
            yield Diagnostic(found["path"], int(found["line"]), message)


def _eslint(output: str) -> Iterator[Diagnostic]:
    for report in re.findall(r'(?m)^\[\{"filePath".*', output):
        for file in json.loads(report):
            for each in file["messages"]:
                if "line" in each:  # Otherwise it only says that the file is ignored.
                    rule = f" [{each['ruleId']}]" if each.get("ruleId") else ""
                    yield Diagnostic(file["filePath"], each["line"], each["message"] + rule)


@dataclass(frozen=True)
class Linter:
    suffixes: tuple[str, ...]
    """It is run when a file with one of these has changed."""
    command: str
    """A line for bash, in which `$cache` is a folder outside the project, and `$@` says what to lint."""
    for_input: str = ""
    """The line that lints standard input as if it were the file `$1`. Without one, the whole project is linted."""
    read: Callable[[str], Iterator[Diagnostic]] = _plain_lines


LINTERS = {
    "ruff": Linter(PYTHON, f'{RUFF} -- "$@"', f'{RUFF} --stdin-filename="$1"'),
    "flake8": Linter(PYTHON, 'flake8 --format=default -- "$@"', 'flake8 --format=default --stdin-display-name="$1" -'),
    "mypy": Linter(PYTHON, 'mypy --no-pretty --no-color-output --cache-dir "$cache" "$@"'),
    "pyright": Linter(PYTHON, "pyright"),
    "eslint": Linter(
        (*JAVASCRIPT, *TYPESCRIPT, ".vue", ".svelte"),
        f'{ESLINT} -- "$@"',
        f'{ESLINT} --stdin --stdin-filename="$1"',
        _eslint,
    ),
    "tsc": Linter(
        (*TYPESCRIPT, *JAVASCRIPT),
        'tsc --noEmit --pretty false --incremental --tsBuildInfoFile "$cache/tsbuildinfo" "$@"',
        read=lambda output: _plain_lines(output, TSC_LINE),
    ),
    "go vet": Linter((".go",), "go vet ./..."),
    "cargo check": Linter((".rs",), CARGO.format("check")),
    "cargo clippy": Linter((".rs",), CARGO.format("clippy")),
}
