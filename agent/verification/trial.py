"""One run of a check, and running it so that its test runners report each test."""

import re
import time
from dataclasses import dataclass

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.clipping import clip
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.verification.reports import QUIET_LINES, Report, report_of

READ_CHARACTERS = 2**24
REPORTING = """
report=$(mktemp)
export PYTEST_ADDOPTS="$PYTEST_ADDOPTS $2 --junitxml='$report'"
[ -z "$(find . -maxdepth 2 -name go.mod 2>/dev/null)" ] || export GOFLAGS="$(go env GOFLAGS 2>/dev/null) -v -count=1"
bash -c "$1" 2>&1
status=$?
cat "$report" >&2
rm -f "$report"
exit $status
"""
"""Runs a command, with pytest's JUnit report on stderr. Variables reach a runner through any script that starts it.

Go is kept from answering out of its cache, since a pass that may be luck has to run again.
"""
PAST_FAILURES = "--continue-on-collection-errors --maxfail=0"
"""Keeps a test that already failed from hiding the others."""
MISSING_PROGRAM = re.compile(r"(?m)(: (command )?not found|^make.*No such file or directory|: No module named \w+)$")


@dataclass(frozen=True)
class Trial:
    command: str
    status: int | None
    """The exit status, or None after a timeout."""
    output: str
    seconds: float
    report: Report

    @property
    def passed(self) -> bool:
        return self.status == 0

    def agrees_with(self, other: "Trial") -> bool:
        """Return whether both pass or both fail, and with the same failing tests."""
        return (self.passed, self.report.failed) == (other.passed, other.report.failed)

    @property
    def lacks_program(self) -> bool:
        """Whether it ran no test, since its runner is not installed."""
        return not (self.passed or self.report.ran) and bool(self.status == 127 or MISSING_PROGRAM.search(self.output))


async def run_trial(sandbox: Sandbox, command: str, seconds: float, *, past_failures: bool) -> Trial:
    workspace = sandbox.workspace
    masks = workspace.masks
    started = time.monotonic()
    words = ["bash", "-c", REPORTING, "check", masks.restored(command), PAST_FAILURES if past_failures else ""]
    result, junit = await sandbox.consult(words, b"", seconds, READ_CHARACTERS, {})
    text = masks.masked(result.output).replace(f"{workspace.root}/", "")
    output = clip(QUIET_LINES.sub("", text).strip(), KEPT_CHARACTERS)
    if result.status is None:
        output = f"{output}\nThe check was stopped after {seconds:g} seconds.".lstrip()
    return Trial(command, result.status, output, round(time.monotonic() - started, 3), report_of(text, junit))
