"""Going through a repository's commits until there are enough cases, and keeping what has been learnt."""

import contextlib
import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.code.project_checks import MANIFESTS
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import Paths, name_for
from inhouse.runtime.display.terminal import counted
from inhouse.runtime.evals import cases
from inhouse.runtime.evals.cases import Case
from inhouse.runtime.evals.history import commits
from inhouse.runtime.evals.history.commits import Commit, History
from inhouse.runtime.evals.history.trial import NO_COMMAND, Trial, Unfit
from inhouse.runtime.evals.scratch import Scratch, laid_out

MOST_MISSES = 25
"""After so many unfit commits in a row, older ones of the same kind are not tried."""
CASES = "cases.jsonl"
UNFIT = "unfit.json"
SHOWN_LINES = 15
FIRST_LINES = 6


@dataclass
class Findings:
    """What is known of a repository's commits. It is kept in `folder` from one command to the next."""

    folder: Path
    cases: list[Case] = field(default_factory=list)
    unfit: dict[str, str] = field(default_factory=dict)
    """The commits that make no case, each with the reason."""

    def load(self, history: History) -> None:
        if (self.folder / CASES).exists():
            self.cases = [case for case in cases.read(self.folder / CASES) if history.has(case.fix_commit or "")]
        with contextlib.suppress(OSError, ValueError, TypeError):  # Those commits are then just tried again.
            self.unfit = dict(json.loads((self.folder / UNFIT).read_bytes()))

    def save(self) -> None:
        """Keep the findings once there is a case. Until then, the fault may lie with the environment."""
        if self.cases:
            lines = (case.model_dump_json(exclude_defaults=True) + "\n" for case in self.cases)
            replace_file(self.folder / CASES, "".join(lines).encode())
            replace_file(self.folder / UNFIT, json.dumps(self.unfit, indent=1).encode())


async def mine(
    here: Path,
    paths: Paths,
    *,
    check: str | None,
    wanted: int,
    seconds: float,
    sandbox_at: Callable[[Scratch], Sandbox],
    tell: Callable[[str], None],
) -> Findings:
    """Return the cases of the repository around `here`. Only commits that have not been tried before are run."""
    history = commits.history_at(here)
    trial = Trial(history.top, _project_folder(history, here, check), check, seconds, sandbox_at)
    await _require_hidden(history, sandbox_at)
    key = hashlib.sha256(json.dumps([trial.folder, check]).encode()).hexdigest()[:6]
    findings = Findings(paths.evals / f"{name_for(history.top)}-{key}")
    with Locks(findings.folder).held(".lock", on_wait=lambda: tell("Waiting for another eval to make the cases.")):
        findings.load(history)
        if findings.cases:
            tell(f"Using {counted(len(findings.cases), 'case')} from an earlier run.")
        if len(findings.cases) < wanted:
            candidates = [commit for commit in history.commits() if commit.could_be_a_task(check, trial.folder)]
            await _search(candidates, trial, findings, wanted, tell)
    return findings


async def _search(
    candidates: Sequence[Commit], trial: Trial, findings: Findings, wanted: int, tell: Callable[[str], None]
) -> None:
    """Try the commits that changed a test, and then the others, which may have fixed a test that already failed."""
    started = time.monotonic()
    tried = 0
    first_output = ""
    kinds = ([each for each in candidates if each.tests], [each for each in candidates if not each.tests])
    for kind in kinds:
        misses = 0
        for commit in kind:
            if len(findings.cases) >= wanted or misses >= MOST_MISSES:
                break
            if commit.id not in {*findings.unfit, *(case.fix_commit for case in findings.cases)}:
                tried += 1
                tell(f"[{len(findings.cases)}/{wanted} cases] Trying {commit.id[:8]} {commit.subject[:60]}")
                try:
                    findings.cases.append(await trial.case_from(commit))
                    tell(f"  It is a case, with the check: {findings.cases[-1].check}")
                except Unfit as unfit:
                    findings.unfit[commit.id] = unfit.reason
                    tell(f"  Passed over: {unfit.reason}.")
                    if unfit.output and not first_output:  # The cause may be one that spoils all commits.
                        first_output = unfit.output
                        for line in first_output.splitlines()[-FIRST_LINES:]:
                            tell(f"    {one_line(line, 160)}")
                findings.save()
            misses = misses + 1 if commit.id in findings.unfit else 0
    if not findings.cases:
        raise _no_case(findings, first_output)
    if tried:
        tell(
            f"Tried {counted(tried, 'commit')} in {time.monotonic() - started:.0f} s. "
            f"The cases are in {findings.folder / CASES}"
        )


def _no_case(findings: Findings, output: str) -> UsageProblem:
    reasons = Counter(findings.unfit.values())
    if not reasons:
        return UsageProblem(
            f"No commit fits: none but the first changes at most {commits.MOST_FILES} files "
            f"and {commits.MOST_LINES} lines of code.",
            "Try a repository with a longer history, or make cases of your sessions with: inhouse eval record",
        )
    lines = ["No commit fits: a case needs tests that fail before a commit and pass with it."]
    lines += [f"  In {counted(count, 'commit')}, {reason}." for reason, count in reasons.most_common()]
    if output:
        command, *printed = output.splitlines()
        lines += ["The first tests that failed with their commit printed:", command, *printed[-SHOWN_LINES:]]
        remedy = "Install the project's packages, so that its tests pass offline, or give their command with --check."
    elif set(reasons) == {NO_COMMAND}:
        remedy = 'Give the command, as in: --check "make test"'
    else:
        remedy = "Give another test command with --check, or make cases of your sessions with: inhouse eval record"
    return UsageProblem("\n".join(lines), remedy)


def _project_folder(history: History, here: Path, check: str | None) -> str:
    """Return the current folder if it is a project of its own or the user's command starts there, or else the top."""
    if here != history.top and (check or any((here / name).is_file() for name in MANIFESTS)):
        return f"{here.relative_to(history.top).as_posix()}/"
    return ""


async def _require_hidden(history: History, sandbox_at: Callable[[Scratch], Sandbox]) -> None:
    """Refuse to go on if a command in a case could read the repository, as it can where the sandbox is off."""
    latest = Case(id="HEAD", prompt="HEAD", folder=history.top, commit="HEAD", fix_commit="HEAD")
    with laid_out(latest) as scratch, contextlib.closing(sandbox_at(scratch)) as sandbox:
        listed = await sandbox.run(["ls", str(history.objects)], 60, 100)
        if listed.status == 0 or sandbox.tier.name == "none":
            raise UsageProblem(
                f"The sandbox ({sandbox.tier.name}) lets commands read {history.objects}, which holds the fixes.",
                "Take that grant or tier out of permissions.toml, or use a clone in your home folder.",
            )
