"""inhouse config, the page of settings, shell completion and help."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.arguments import app
from inhouse.runtime.config.settings import Settings


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("INHOUSE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("INHOUSE_HOME", str(tmp_path / "new"))
    monkeypatch.setattr("inhouse.runtime.config.settings.LOCKED", tmp_path / "locked.toml")
    return tmp_path / "new/settings.toml"


def inhouse(*arguments, **variables):
    return CliRunner().invoke(app, arguments, env=variables, prog_name="inhouse", catch_exceptions=False)


def test_the_page_has_every_setting_and_no_other():
    """To add a setting, describe it and run: python -m scripts.reference"""
    page = (Path(__file__).parents[3] / "docs/reference.md").read_text().partition("## Settings")[2]
    cells = "".join(re.findall(r"(?m)^\| [^|]+", page))
    assert set(re.findall(r"`(\w+)`", cells)) == set(Settings.model_fields)


def test_each_value_has_its_source_and_no_secret_is_shown(file):
    file.parent.mkdir()
    file.write_text('max_steps = 1\nmax_calls = 1\nqueue = 1\nendpoint = "http://ann:hush@one/v1"\napi_key = "hush"')
    (file.parents[1] / "locked.toml").write_text("queue = 3")
    variables = {"INHOUSE_MAX_CALLS": "2", "INHOUSE_QUEUE": "4", "INHOUSE_MEMORY_SERVER": '{"command": ["hush"]}'}
    report, table = inhouse("config", "--json", **variables).stdout, inhouse("config", **variables).stdout
    found = {name: (row["value"], row["source"]) for name, row in json.loads(report)["settings"].items()}
    assert found.keys() == Settings.model_fields.keys()
    wanted = [(1, "file"), (2, "variable"), (3, "lock"), (8765, "default"), (None, "default")]
    assert [found[name] for name in ("max_steps", "max_calls", "queue", "port", "endpoint_key")] == wanted
    assert "hush" not in report + table
    assert inhouse("config", "max_calls", **variables).stdout.split() == ["max_calls", "2", "INHOUSE_MAX_CALLS"]


def test_what_is_mistyped_gets_a_suggestion(file):
    with pytest.raises(UsageProblem, match="Did you mean check_timeout"):
        inhouse("config", "check-timeout")
    said = inhouse("config", "port", INHOUSE_MODLE="x", INHOUSE_LLAMA_RELEASES="x").stderr
    assert said == "INHOUSE_MODLE is not a setting, and has no effect. Did you mean INHOUSE_MODEL?\n"
    assert "'config'" in inhouse("confg").stderr


def test_the_file_is_checked_after_an_edit_and_a_broken_one_can_be_mended(file):
    with pytest.raises(UsageProblem, match="Did you mean port"):
        inhouse("config", "--edit", VISUAL="echo 'prot = 1' >>")
    assert inhouse("config", "port", "--edit", VISUAL="echo 'port = 1' >").stdout.split() == ["port", "1", file.name]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("inhouse conf", "config"),
        ("inhouse run --che", "--check"),
        ("inhouse run --model smollm2-1", "smollm2-135m"),
        ("inhouse serve --engine v", "vllm"),
        ("inhouse run --think h", "high"),
        ("inhouse config max_s", "max_steps"),
    ],
)
def test_tab_in_a_shell(file, line, offered):
    variables = {"_INHOUSE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    words = inhouse(**variables).stdout.split()
    assert offered in words and all(word.startswith(line.split()[-1]) for word in words)


def test_the_examples_in_the_help_are_valid_command_lines():
    def examples(command):
        yield from re.findall(
            r"(?m)(?:Example: |^ +|\| )inhouse (.*?)(?: {2,}.*)?$", f"{command.help}\n{command.epilog}"
        )
        for inner in getattr(command, "commands", {}).values():
            yield from examples(inner)

    top = typer.main.get_command(app)
    lines = list(examples(top))
    assert len(lines) > 10
    for line in lines:
        command, words = top, shlex.split(line)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        command.make_context("inhouse", words)


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from inhouse.runtime.cli import main; main()"
    )
    shown = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    modules = shown.splitlines()[-1].split()
    heavy = r"(chromadb|mcp|fastapi|starlette|uvicorn|onnxruntime|prompt_toolkit|inhouse\.serving)\b"
    assert "inhouse.runtime.cli.arguments" in modules and not [name for name in modules if re.match(heavy, name)]
