"""What a run has shown the model of a file lets it replace that file, whichever way it was shown."""

import pytest

from inhouse.agent.events import ToolFinished
from tests.scripted import call, small_call

REPLACE = call("write", path="guests.txt", content="Ada\nSam\n")


@pytest.fixture(autouse=True)
def guests(inhouse):
    file = inhouse.project / "guests.txt"
    file.write_text("Ada\nLin\n")
    return file


def test_a_command_s_output_counts(inhouse, guests):
    inhouse("run", "Work.", replies=[call("bash", command="cat guests.txt"), REPLACE, "Done."])
    assert guests.read_text() == "Ada\nSam\n"


@pytest.mark.parametrize(("content", "after"), [("Ada\nSam\n", "Ada\nSam\n"), ("Sam\n", "Ada\nLin\n")])
def test_a_file_that_came_with_the_task_counts_unless_all_of_it_would_go(inhouse, guests, content, after):
    inhouse("run", "Put Sam in guests.txt.", replies=[call("write", path="guests.txt", content=content), "Done."])
    assert guests.read_text() == after


@pytest.mark.small_model
def test_a_brief_counts(inhouse, guests):
    replace = small_call("write", path="guests.txt", content="Ada\nSam\n")
    inhouse("run", "Put Sam in the place of Lin in guests.txt.", replies=[replace, "Done."], aids="brief")
    assert guests.read_text() == "Ada\nSam\n"


@pytest.mark.parametrize(("meanwhile", "is_refused"), [("Ada\nLin\n", False), ("Ada\nLin\nEve\n", True)])
def test_a_read_before_a_resume_counts_but_not_for_a_line_added_since(inhouse, guests, meanwhile, is_refused):
    inhouse("run", "Work.", replies=[call("read", path="guests.txt")], max_steps=1)
    guests.write_text(meanwhile)
    run = inhouse("resume", replies=[REPLACE, "Done."], max_steps=9)
    assert run.of(ToolFinished)[0].error == is_refused
