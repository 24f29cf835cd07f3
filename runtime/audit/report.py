"""An audit's findings, and their verdict."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from inhouse.runtime.audit.files import Checksum, Mode
from inhouse.runtime.audit.recording import Contact, Recording
from inhouse.runtime.audit.workload import WorkDone

FORMAT = 1
Verdict = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Report:
    version: str
    time: str
    work: WorkDone
    seen: Recording
    sandbox: str
    offline: str | None
    """This names the file or variable that makes inhouse offline."""
    modes: list[Mode]
    checksums: list[Checksum]

    @property
    def verdict(self) -> Verdict:
        if self.seen.attempts:
            return "failed"
        return "inconclusive" if self.doubts else "passed"

    @property
    def doubts(self) -> list[str]:
        """Return the reasons why an attempt could have been missed."""
        reasons = {
            "The model never replied, so there was little to watch.": not self.work.replies,
            "Docker's daemon runs the sandbox's commands, where they cannot be watched.": self.sandbox == "docker",
        }
        return [*sorted(self.seen.blind), *(text for text, holds in reasons.items() if holds)]

    def warnings(self) -> Iterator[str]:
        work = self.work
        parts = {"an engine in the daemon": work.engines, "a tool": work.tool_calls, "memory": work.notes_recalled}
        yield from (f"The task did not come to use {part}." for part, was_used in parts.items() if not was_used)
        if self.sandbox == "none":
            yield "There is no sandbox, so another task's commands could reach the network."
        for each in sorted(self.seen.listening):
            if each.reach == "other machines":
                yield f"{each.program} listens on {each.address}, which other machines can reach."
        for mode in (mode for mode in self.modes if mode.exposed):
            yield f"Other users can read files in {mode.path}, such as {mode.exposed[0]}."
        yield from (f"{c.path} has changed since it came." for c in self.checksums if c.record == "differs")

    def fields(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "version": self.version,
            "time": self.time,
            "attempts": _counted(self.seen.attempts),
            "doubts": self.doubts,
            "warnings": list(self.warnings()),
            "work": asdict(self.work),
            "programs": dict(sorted(self.seen.programs.items())),
            "local": _counted(self.seen.local),
            "listening": list(map(asdict, sorted(self.seen.listening))),
            "sandbox": self.sandbox,
            "offline": self.offline,
            "modes": list(map(asdict, self.modes)),
            "checksums": list(map(asdict, self.checksums)),
        }

    def sections(self) -> dict[str, list[str]]:
        work = self.work
        seen = self.seen
        counts = f"replies {work.replies}, tool calls {work.tool_calls}, checks {work.checks}"
        programs = ", ".join(f"{name} ({count})" for name, count in sorted(seen.programs.items()))
        records = {"matches": " (as it came)", "differs": " (CHANGED)", "none": ""}
        return {
            f"Audit of inhouse {self.version}, {self.time}": [
                f"Task: {work.task}",
                f"Outcome: {work.outcome}; {counts}, notes recalled {work.notes_recalled}",
                f"Engine: {', '.join(work.engines) or 'none was loaded'}",
                f"Sandbox: {self.sandbox}",
                f"Offline setting: {f'on, by {self.offline}' if self.offline else 'off'}",
                f"Programs started: {programs}",
            ],
            "Connections within this machine": _lines(seen.local),
            "Listening sockets": [f"{e.address}, for {e.reach}: {e.program}" for e in sorted(seen.listening)],
            "State": [f"{m.mode} {m.path}: {len(m.exposed) or 'none'} of its files open to others" for m in self.modes],
            "SHA-256": [f"{each.sha256}  {each.path}{records[each.record]}" for each in self.checksums],
            "Warnings": list(self.warnings()),
            "Attempts to leave this machine": _lines(seen.attempts),
        }

    @property
    def conclusion(self) -> str:
        return {
            "passed": "Passed: nothing tried to leave this machine.",
            "failed": "Failed: something tried to leave this machine.",
            "inconclusive": f"Inconclusive. {' '.join(self.doubts)}",
        }[self.verdict]


def _counted(contacts: Counter[Contact]) -> list[dict[str, Any]]:
    return [{**asdict(contact), "count": count} for contact, count in sorted(contacts.items())]


def _lines(contacts: Counter[Contact]) -> list[str]:
    return [f"{each.kind} {each.target}: {each.program} ({count})" for each, count in sorted(contacts.items())]
