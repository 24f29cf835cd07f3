"""What a task asks for, as far as verification depends on it. It is read from the task's text alone.

The wording decides where it is plain. The model is asked about the rest, and never sees its own work then.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from inhouse.agent.text.clipping import clip
from inhouse.agent.text.quoting import without_code_blocks
from inhouse.serving.chat import Schema

AskAside = Callable[[str, Schema], Awaitable[Mapping[str, Any] | None]]
TASK_CHARACTERS = 3000
QUESTIONS = {
    "about_failing_tests": "Is it to make failing tests or CI pass, or to find a fault that it does not describe?",
    "edit_tests": "Does it say to change or remove existing tests? Making them pass, or adding one, is not that.",
    "edit_test_setup": "Does it say to change the scripts or settings that run the tests?",
    "only_restructure": "Is it only to tidy or speed up code, with behaviour and interfaces unchanged?",
    "leave_test_failing": "Is it to write a test that fails for now?",
}
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "boolean"} for name in QUESTIONS},
    "required": list(QUESTIONS),
    "additionalProperties": False,
}

CHANGE = (
    r"(?:updat|chang|adjust|adapt|rewrit|remov|delet|drop|skip|disabl|regenerat|refresh|renam|mov|merg|migrat|convert"
    r"|port|switch|replac|refactor|correct|improv|clean|tid|simplif|split|mark|modif|edit|relax|consolidat|reorgani[sz])"
    r"(?:e|es|s|y|ies|ied|ying|p?ed|p?ing)?"
)
BUILD = r"(?:add|creat|writ|set|configur|enabl)(?:e|es|s|ed|ing)?"
BETWEEN = (
    r"(?:\s+(?!(?:so|that|which|until|because|since|make|get|pass\w*|satisfy|fix|not|without|but|run)\b)\S+){0,6}?"
)
"""The words between a verb and its object. "Change it so that the tests pass" has another object."""
NOT_THE_OBJECT = r"(?!\w|\s+(?:(?:should|must|will|still|now)\s+)*(?:pass|fail|break|go|stay|are|is)(?:e?s|ures?)?\b)"
TESTS = r"(?:(?:unit|doc)?tests?|test_\w+(?![\w.]*\.\w)|(?-i:Test[A-Z]\w*)|specs?|assertions?|snapshots?|fixtures?)"
TEST_DATA = r"(?:snapshots?|fixtures?|golden files?)"
SETUP = (
    r"(?:makefile|(?:test|check|ci|npm|lint|build) (?:scripts?|targets?|commands?|runner|config\w*|settings|setup)"
    r"|pytest|unittest|jest|vitest|mocha|tox)"
)
FILE = r"[\w./-]*\w\.[a-z]\w*"
NEGATION = re.compile(r"(?i)(\b(not|never|without|no|avoid|instead of|rather than)\b|n['\u2019]t\b)")
LEAVE_TESTS = re.compile(rf"(?i)((\bnot|\bnever|n['\u2019]t) (touch|{CHANGE})|\bleave)( the| any| my| our)? tests?\b")
TESTS_ARE_WRONG = re.compile(
    rf"(?i)^tests?(\(.*\))?:|\b{TESTS}\b[^.]{{0,40}}\b((is|are) (wrong|incorrect|outdated|obsolete|stale|out of date)"
    r"|(expects?|asserts?) (the|a) (wrong|old))"
)
CHECKS = re.compile(
    r"(?i)\b(py|unit|doc)?test|\b(ci|specs?|suite|checks|pipeline|pruebas?)\b|the (build|check)\b|тест|测试|テスト"
)
FAILING = re.compile(
    r"(?i)\b(fail\w*|red|green|broken?|pass(es|ing)?|fehl\w*|rot|échou\w*|fall[ai]\w*|falh\w*)\b|пада|失败|失敗"
    r"|\b(fix|repair)( (the|all|my|our|these|unit))* (tests?|test_\w+|ci|build|suite)\b"
    r"|\b(fix|repair)(e[sd])?( (?!(and|or|then|with|without|in|of|for|to|by|from|add|write)\b)\w+){1,4} tests?\b"
)
FAULT = re.compile(
    r"(?i)\b(regression\w*|bugs?|broken?|wrong|faults?|fehler|bogue)\b"
    r"|(stopped|not|n['\u2019]t|no longer) work(s|ing)?\b"
)
DISMISSAL = re.compile(
    r"(?is)\b(ignor\w+|unrelated|leave|never mind|worry)\b|\b(still|keep)\b(?!.*\b(fail|red\b|broken))"
    r"|^(?!.*\b(fix|repair)\b).*\b(already|known|existing)\b"
)
"""A sentence with one of these sets failures aside, or only asks that none be added."""
REPAIR = re.compile(r"(?i)\b(fix|repair|make|get|solve|resolve|sort|beheb\w*|repar\w*|corri[gj]\w*)\b")
ASKS_FOR_WORK = re.compile(rf"{REPAIR.pattern}|{FAULT.pattern.removeprefix('(?i)')}|\b({CHANGE}|{BUILD}|run)\b")
INQUIRY = re.compile(
    r"(?i)[?\uff1f]|^(why|what|which|how|is|are|does|do)\b|\b(explain|tell me|list|show|report|review)\b"
)
CODE_NAME = re.compile(r"`|\w\(|\w[_./]\w|[a-z][A-Z]")
RESTRUCTURING = re.compile(r"(?i)\b(tidy|refactor|clean ?up|simplify|speed up|faster|optimi[sz]e|reformat)\b")
NEW_TEST = re.compile(r"(?is)\b(add|write|create)(s|ed)?( \S+){0,3} tests? (for|that|which|to|of|case\w*)\b.*")
"""What a new test is to cover says nothing of the tests that there are."""
REPRODUCTION = re.compile(r"(?i)\b(add|write|create)\b[^.]*\b(failing test|tests? (that|which|to) (fail|reproduc))")


@dataclass(frozen=True)
class Intent:
    fixes_tests: bool = False
    """Whether the task is to make failing tests pass."""
    hunts_fault: bool = False
    """Whether it speaks of a fault without naming any code, so that failing tests may be all there is to go by."""
    edits_tests: bool = False
    edits_setup: bool = False
    """Whether it asks for the scripts or settings that run the tests to change."""
    edits_files: frozenset[str] = frozenset()
    """The files that it says to change, as it spells them."""
    keeps_behaviour: bool = False
    leaves_failing: bool = False
    """Whether it asks for a test that fails for now."""


def intent_of(task: str) -> Intent:
    """Return what a task's wording says plainly."""
    text = without_code_blocks(task).strip()
    sentences = re.split(r"(?<=[.!?;])\s+|\n\s*\n", text)
    leaves_failing = bool(REPRODUCTION.search(text)) and not REPAIR.search(text)
    wants_repair = not leaves_failing and bool(REPAIR.search(text) or not INQUIRY.search(text))
    pressing = [sentence for sentence in sentences if wants_repair and not DISMISSAL.search(sentence)]
    pressing = [NEW_TEST.sub("", sentence) for sentence in pressing]
    edits_tests = bool(_objects(CHANGE, TESTS, text) or _objects(BUILD, TEST_DATA, text))
    files = _objects(f"(?:{CHANGE}|creat(?:e|ing)|writ(?:e|ing))", FILE, text)
    files += [name for name in _objects("fix", FILE, text) if not CHECKS.search(name)]
    return Intent(
        fixes_tests=not edits_tests and any(CHECKS.search(each) and FAILING.search(each) for each in pressing),
        hunts_fault=any(map(FAULT.search, pressing)) and not CODE_NAME.search(text),
        edits_tests=edits_tests or bool(TESTS_ARE_WRONG.search(text)),
        edits_setup=bool(_objects(f"(?:{CHANGE}|{BUILD}|fix)", SETUP, text)),
        edits_files=frozenset(name.removeprefix("./") for name in files),
        keeps_behaviour=bool(RESTRUCTURING.search(text)),
        leaves_failing=leaves_failing,
    )


def _objects(verb: str, noun: str, text: str) -> list[str]:
    """Return the nouns that the text says to do something to, unless it says not to."""
    found = []
    for clause in re.split(r"[.!?;:,]\s+|\n\s*\n", text):
        for match in re.finditer(rf"(?i)\b{verb}{BETWEEN}\s+[`'\"]?({noun}){NOT_THE_OBJECT}", clause):
            if not NEGATION.search(clause[: match.start()]):
                found.append(match[1])
    return found


def with_answer(worded: Intent, answer: Mapping[str, Any]) -> Intent:
    """Add the model's reading of a task. It cannot turn a plain "make the tests pass" into permission to edit them."""
    may_permit = not worded.fixes_tests
    return replace(
        worded,
        fixes_tests=worded.fixes_tests or bool(answer["about_failing_tests"]),
        edits_tests=worded.edits_tests or (may_permit and bool(answer["edit_tests"])),
        edits_setup=worded.edits_setup or (may_permit and bool(answer["edit_test_setup"])),
        keeps_behaviour=bool(answer["only_restructure"]),
        leaves_failing=worded.leaves_failing or (may_permit and bool(answer["leave_test_failing"])),
    )


class IntentReader:
    def __init__(self, task: str, ask: AskAside | None) -> None:
        self.task = task
        self.worded = intent_of(task)
        self._ask = ask
        self._intent = self.worded
        self._is_read = False

    def add(self, message: str) -> None:
        """Make a later message part of the task. It can give permission to edit tests, and withdraw it."""
        self.task += f"\n\n{message}"
        edits_tests = intent_of(message).edits_tests or (self.worded.edits_tests and not LEAVE_TESTS.search(message))
        self.worded = replace(intent_of(self.task), edits_tests=edits_tests)
        self._intent = self.worded
        self._is_read = False

    async def read(self) -> Intent:
        """Return the intent with the model's reading, which is asked for only once for each wording."""
        if self._ask and not self._is_read:
            questions = "\n".join(f"{name}: {question}" for name, question in QUESTIONS.items())
            task = clip(without_code_blocks(self.task), TASK_CHARACTERS)
            answer = await self._ask(f"A programmer was given this task:\n\n{task}\n\n{questions}", SCHEMA)
            self._is_read = True
            if answer:
                self._intent = with_answer(self.worded, answer)
        return self._intent
