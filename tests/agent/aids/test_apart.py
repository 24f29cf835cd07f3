"""A profile without aids needs nothing of agent/aids."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from inhouse import agent
from inhouse.models.profile import CAPABLE, SMALL
from tests.scripted import PATIENCE, call

PROGRAM = """
import sys
import inhouse.agent, inhouse.hardware, inhouse.models, inhouse.runtime, inhouse.serving

# An editable install has a finder that would still lead to the real folder.
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in finder.__module__]
inhouse.agent.__path__[:] = [sys.argv.pop(1)]
from inhouse.runtime.cli import main

main()
"""
"""The command, with the agent layer taken from the folder that is its first argument."""


@pytest.fixture
def without_aids(inhouse, tmp_path):
    copy = tmp_path / "agent"
    shutil.copytree(Path(agent.__file__).parent, copy, ignore=shutil.ignore_patterns("aids"))

    def run(*arguments, replies, **settings):
        inhouse.script(*replies)
        return subprocess.run(
            [sys.executable, "-c", PROGRAM, copy, *arguments],
            cwd=inhouse.project,
            env=inhouse.variables(**settings),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return run


def test_a_run_with_a_plan_a_sub_agent_and_a_failed_check_works_with_the_folder_deleted(inhouse, without_aids):
    replies = [
        "1. Write it.",
        call("task", agent="explore", prompt="Look around."),
        "There is nothing.",
        "Done.",
        call("write", path="made.txt", content="made\n"),
        "Done now.",
    ]
    done = without_aids("run", "Make it.", "--check", "test -e made.txt", "--plan", "--yes", replies=replies)
    assert done.returncode == 0, done.stderr
    assert (inhouse.project / "made.txt").read_text() == "made\n"
    assert len(inhouse.requests) == len(replies)


def test_only_a_profile_with_aids_misses_the_folder(without_aids):
    done = without_aids("run", "Make it.", replies=["Done."], aids="steer")
    assert done.returncode != 0
    assert "inhouse.agent.aids" in done.stderr


def test_the_setting_aids_chooses_the_layout_of_the_prompts_too():
    plain = SMALL.with_aids(frozenset())
    assert not (plain.instructions_beside_task or plain.earlier_turns_in_brief)
    aided = CAPABLE.with_aids(SMALL.aids)
    assert aided.instructions_beside_task and aided.earlier_turns_in_brief
