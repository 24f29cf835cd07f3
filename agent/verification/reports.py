"""Reading which tests ran, passed and failed, from a runner's JUnit report or else from what it printed."""

import contextlib
import re
from dataclasses import dataclass
from xml.etree import ElementTree

COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]|\r")
PYTEST_SUMMARY = re.compile(r"(?m)^=* ?(?:\d+ \w+(?:, )?)+ in [\d.]+s.*$")
DURATION = r"(?: \([\d.]+ ?m?s\))?"
SCRIPT = re.compile(r"\.[cm]?[jt]s$")
QUIET_LINES = re.compile(r"(?m)^(\s*(=== (RUN|PAUSE|CONT|NAME)|--- PASS:) .*|-* generated xml file: .*)(\n|\Z)")
"""Runners print these only because a report was asked for."""


@dataclass(frozen=True)
class Report:
    ran: int = 0
    """How many tests passed or failed. Those that were skipped or expected to fail do not count."""
    failed: frozenset[str] = frozenset()
    passed: frozenset[str] = frozenset()
    """The tests that passed, if the runner names them."""

    def __add__(self, other: "Report") -> "Report":
        return Report(self.ran + other.ran, self.failed | other.failed, self.passed | other.passed)

    @property
    def names_all(self) -> bool:
        return 0 < self.ran <= len(self.passed) + len(self.failed)


def report_of(output: str, junit: str = "") -> Report:
    """Return the report of a command, which may have started several runners. `junit` is pytest's report."""
    text = COLOUR.sub("", output)
    readers = (_unittest, _go, _cargo, _tap, _node, _mocha, _jest, _counted)
    return sum((read(text) for read in readers), _pytest(text, junit))


def short_name(test: str) -> str:
    """Return a test's own name, without its module, class and parameters."""
    return re.split(r"::|\.| \u203a | > ", test.partition("[")[0])[-1]


def _named(passed: list[str], failed: list[str]) -> Report:
    return Report(len(passed) + len(failed), frozenset(failed), frozenset(passed))


def _all(pattern: str, text: str) -> list[str]:
    return re.findall(pattern, text, re.MULTILINE)


def _total(pattern: str, text: str) -> int:
    return sum(map(int, _all(pattern, text)))


def _pytest(text: str, junit: str) -> Report:
    summaries = PYTEST_SUMMARY.findall(text)
    if len(summaries) <= 1:  # Each run of pytest overwrites the report of the one before.
        with contextlib.suppress(ElementTree.ParseError):
            return _junit(ElementTree.fromstring(junit))
    failed = _all(r"^(?:FAILED|ERROR) (\S+\.py\b.*?)(?: - .*)?$", text) if summaries else []
    return Report(_total(r"(\d+) (?:passed|failed|error)", "\n".join(summaries)), frozenset(failed))


def _junit(root: ElementTree.Element) -> Report:
    passed = []
    failed = []
    for case in root.iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            failed.append(name)
        elif name and "skipped" not in tags:
            passed.append(name)
    return _named(passed, failed)


def _unittest(text: str) -> Report:
    ran = _total(r"^Ran (\d+) tests? in ", text)
    if not ran:
        return Report()
    endings = "\n".join(_all(r"^(?:OK|FAILED) \(.*", text))
    found = re.findall(r"(?m)^(?:FAIL|ERROR): (\S+) \((.*?)\)", text)
    failed = frozenset(f"{place.removesuffix(f'.{name}')}.{name}" for name, place in found)
    return Report(max(0, ran - _total(r"(?:skipped|expected failures)=(\d+)", endings)), failed)


def _go(text: str) -> Report:
    unbuilt = Report(failed=frozenset(_all(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]", text)))
    return unbuilt + _named(_all(r"^\s*--- PASS: (\S+)", text), _all(r"^\s*--- FAIL: (\S+)", text))


def _cargo(text: str) -> Report:
    summaries = "\n".join(_all(r"^test result: .*", text))
    if not summaries:
        return Report()
    text = re.sub(r" \(line \d+\)| - (should panic|compile( fail)?)(?= \.\.\.)", "", text)
    failed = [*_all(r"^test (.+) \.\.\. FAILED", text), *_all(r"^---- (.+) stdout ----", text)]
    passed = _all(r"^test (.+) \.\.\. ok", text)
    return Report(_total(r"(\d+) (?:passed|failed)", summaries), frozenset(failed), frozenset(passed))


def _tap(text: str) -> Report:
    if not re.search(r"(?m)^1\.\.\d+$", text):
        return Report()
    line = r"\d+ (?!.*# (?i:skip|todo))(?:- )?(.*?)(?: # time=.*)?$"
    return _without_files(_all(rf"^ *ok {line}", text), _all(rf"^ *not ok {line}", text))


def _node(text: str) -> Report:
    if not re.search(r"(?m)^\u2139 tests \d+", text):
        return Report()
    listing = text.partition("\n✖ failing tests:")[0]
    line = rf" (?!.*# (?:SKIP|TODO))(.*?){DURATION}$"
    return _without_files(_all(rf"^ *✔{line}", listing), _all(rf"^ *✖{line}", listing))


def _without_files(passed: list[str], failed: list[str]) -> Report:
    """Count no file as a test. Node reports one as passed if it ends before it has defined any."""
    tests = [name for name in (*passed, *failed) if not SCRIPT.search(name)]
    return Report(len(tests), frozenset(failed), frozenset(passed))


def _mocha(text: str) -> Report:
    ran = _total(r"^ +(\d+) (?:passing \(|failing$)", text)
    details = re.split(r"(?m)^ +\d+ failing$", text)[1:]
    titles = _all(r"^ +\d+\) ((?:.*\n){0,8}?.*):$", "\n".join(details))
    return Report(ran, frozenset(" > ".join(map(str.strip, title.splitlines())) for title in titles))


def _jest(text: str) -> Report:
    """Read Jest's output, or Vitest's."""
    summaries = "\n".join(_all(r"^ *Tests:? +(?:\d|no tests).*", text))
    if not summaries:
        return Report()
    failed = [*_all(r"^ +● (?!Console$)(.+)$", text), *_all(r"^ FAIL  (.+ (?:>|\[) .+)$", text)]
    return Report(_total(r"(\d+) (?:passed|failed)", summaries), frozenset(failed))


def _counted(text: str) -> Report:
    """Read the totals of RSpec and of Maven."""
    ran = _total(r"^(\d+) examples?, \d+ failures?", text) - _total(r"^\d+ examples?, .*?(\d+) pending", text)
    ran += sum(int(run) - int(skipped) for run, skipped in re.findall(r"(?m)Tests run: (\d+),.*Skipped: (\d+)$", text))
    return Report(ran, frozenset(_all(r"^rspec \S+ # (.+)$", text)))
