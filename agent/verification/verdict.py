"""What verification makes of the files as they are."""

from dataclasses import dataclass, replace

from inhouse.agent.events import Checked, Standing
from inhouse.agent.verification.audit import Finding
from inhouse.agent.verification.trial import Trial

NO_WEAKENING = "Put that back and fix the code instead. If the check itself is wrong, leave it and say so."


@dataclass(frozen=True)
class Verdict:
    standing: Standing
    result: Checked | None = None
    """The check's result. If the standing is "failed", this is what the model is told."""
    summary: str = ""
    """What was verified and what was not, for the user. Without it, the standing says all."""
    is_doubt: bool = False
    """Whether the failure is one that the user may overrule."""
    changed_tests: tuple[str, ...] = ()

    def doubted(self, finding: Finding, advice: str = NO_WEAKENING) -> "Verdict":
        """Return the failure that takes the place of a result which does not count."""
        assert self.result
        told = f"{finding.output}\n\nIt {finding.doubt}. {advice}".strip()
        result = replace(self.result, passed=False, output=told)
        return Verdict("failed", result, f"The check `{result.command}` {finding.doubt}.", is_doubt=True)

    def accepted(self) -> "Verdict":
        """Return the verdict after the user has overruled its doubt."""
        assert self.result
        return Verdict("passed", replace(self.result, passed=True), f"{self.summary} You accepted that.")


def checked(trial: Trial, note: str = "") -> Checked:
    """Return the event for a trial, with a note for the model after its output."""
    return Checked(trial.command, trial.passed, trial.status, f"{trial.output}\n{note}".strip(), trial.seconds)


def counted_tests(number: int) -> str:
    return "1 test" if number == 1 else f"{number:,} tests"
