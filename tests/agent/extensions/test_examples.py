import shutil
from pathlib import Path

from inhouse.agent.events import ToolFinished
from inhouse.runtime.config import trust
from tests.agent.extensions.test_subagents import offered, task
from tests.scripted import call


def test_the_example_project_works(say, in_process):
    shutil.copytree(Path(__file__).parents[3] / "examples/extending", in_process.project, dirs_exist_ok=True)
    trust.trust(in_process.paths, in_process.project.resolve())
    writes = (
        call("write", path="generated/a", content="a"),
        call("edit", path="CHANGELOG.md", old="", new="- Fixed: it."),
    )
    run = say("/changelog-entry A bug is fixed", *writes, task("reviewer"), "Fine.", "Done.")
    assert "only configuration" in run.prompts[0] and "Task: A bug is fixed\n\nAdd one line" in run.prompts[0]
    assert [result.error for result in run.of(ToolFinished)] == [
        True,
        False,
        False,
    ] and "settings.ini instead" in run.outputs[0]
    assert offered(run.requests[3]) == ["read", "search", "find"] and "You review" in run.prompts[3]
