import errno
import resource

import pytest

from inhouse.agent import events, log
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Usage

AWKWARD = 'é "quoted"\r\n\u2028\x1b[2J\0 caf\udce9'
CALL = Call("write", {"path": AWKWARD, "line": 3})
USAGE = Usage(1, 2, 3, 0.5, 0.25)


@pytest.mark.parametrize(
    "event",
    [
        events.RunStarted("s", "2026-01-01T00:00:00+00:00", "/w", AWKWARD, None, "m", True),
        events.AttemptStarted(2, 3, (Message("user", AWKWARD),), ("a",)),
        events.Replied(Message("assistant", calls=(CALL,)), USAGE),
        events.ToolFinished(CALL, AWKWARD, True, (AWKWARD,)),
        events.Checked("true", False, None, AWKWARD),
        events.Finished("done", "", AWKWARD, "passed", (events.Change(AWKWARD, "added", "+a"),), 1, USAGE, 1.5),
    ],
    ids=lambda event: type(event).__name__,
)
def test_an_event_is_one_inert_line_and_reads_back(event, tmp_path):
    (tmp_path / "log").write_text(line := log.to_line(event))
    assert line[:-1].isprintable()
    assert list(log.read(tmp_path / "log")) == [event]


def test_a_line_without_a_time_is_no_event(tmp_path):
    (tmp_path / "log").write_text('{"type": "noticed", "text": "When?"}\n')
    with pytest.raises(Problem, match=r"Line 1 of .* is not an event"):
        list(log.read(tmp_path / "log"))


def test_the_log_is_private_and_a_full_disk_leaves_no_half_line(tmp_path):
    file, first = tmp_path / "sessions" / "a.jsonl", events.Noticed("first")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    with log.appending(file) as append:
        append(first)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
        try:
            with pytest.raises(OSError) as raised:
                append(events.Noticed("x" * 200))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (raised.value.errno, raised.value.filename) == (errno.EFBIG, str(file))
    assert file.read_text() == log.to_line(first)
    assert not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
