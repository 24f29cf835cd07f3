"""Cases, and the files that hold them: JSON Lines, TOML, or SWE-bench's instances."""

import difflib
import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from inhouse.hardware.digests import file_sha256
from inhouse.hardware.errors import UsageProblem
from inhouse.models import shipped

SUITE = Path(__file__).with_name("suite.toml")
MOST_BYTES = 2**30
LONGEST_ARGUMENT = 120_000
"""How many bytes an argument may have. Linux passes no longer one to a program."""
RESULTS = Path("eval-results")
NOT_THE_CASE = {".git", "__pycache__", ".pytest_cache", RESULTS.name}
FORM = f"{shipped.MANUAL}/operating.md has the form of a case."


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or {"..", ".git"} & {part.lower() for part in path.parts} or "\0" in name:
        raise ValueError(f"{name!r} is not a file inside the project")
    return str(path)


def _passable(text: str) -> str:
    if not text.strip() or "\0" in text or len(text.encode()) > LONGEST_ARGUMENT:
        raise ValueError(f"it is empty, has a null byte or is over {LONGEST_ARGUMENT:,} bytes")
    return text


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from error


Name = Annotated[str, AfterValidator(_inside)]
Argument = Annotated[str, AfterValidator(_passable)]
Revision = Annotated[str, Field(pattern=r"^\w[\w./~^-]*$")]


class Case(BaseModel):
    """The fields are explained in docs/operating.md."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    format: Literal[1] = 1
    id: Annotated[str, Field(min_length=1, max_length=200)]
    prompt: Argument
    files: Mapping[Name, Annotated[str, AfterValidator(lambda text: text.encode().decode())]] = {}
    folder: Annotated[Path, AfterValidator(lambda path: Path(_passable(str(path))))] | None = None
    commit: Revision | None = None
    fix_commit: Revision | None = None
    check: Argument | None = None
    grade: Argument | None = None
    answer: Annotated[str, AfterValidator(_pattern)] | None = None
    may_change: tuple[Name, ...] | None = None
    restore: tuple[Name, ...] = ()
    grade_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 30

    @cached_property
    def digest(self) -> str:
        """Return a digest of the case, wherever its folder lies.

        Results are resumed and compared only for the very same case.
        """
        fields = self.model_dump(mode="json", exclude={"folder"}, exclude_defaults=True)
        if self.folder and not self.commit:
            fields["folder"] = dict(_fingerprints(self.folder))
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def _fingerprints(folder: Path) -> Iterator[tuple[str, str]]:
    for place, inner, names in os.walk(folder):
        inner[:] = set(inner) - NOT_THE_CASE
        for file in (Path(place, name) for name in set(names) - NOT_THE_CASE):
            if file.is_file() and not file.is_symlink():
                yield str(file.relative_to(folder)), file_sha256(file)


def covers(patterns: Sequence[str], name: str) -> bool:
    """Say whether one of the patterns matches the file, or a folder above it."""
    places = [name, *map(str, PurePosixPath(name).parents[:-1])]
    return any(place == pattern or fnmatchcase(place, pattern) for place in places for pattern in patterns)


def stem_of(name: str) -> str:
    """Return a safe stem for the files that are named after a case."""
    if re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        return name
    return f"{quote(name, '')[:80]}-{_hash(name)}".lstrip(".")


def _hash(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:8]


def read(file: Path, repos: Path | None = None) -> list[Case]:
    """Return the cases in a file. `repos` holds the clones that SWE-bench's instances name."""
    cases: dict[str, Case] = {}
    for place, fields in _entries(file):
        for key in fields.keys() - Case.model_fields.keys():  # Other programs' fields are ignored, but typos are not.
            for meant in difflib.get_close_matches(key, Case.model_fields.keys() - fields.keys(), n=1, cutoff=0.8):
                raise UsageProblem(f"In {place}, {key!r} is not a field.", f"Did you mean {meant}?")
        try:
            case = Case.model_validate(_from_swe_bench(fields, repos) if "instance_id" in fields else fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageProblem(f"In {place}, {first['loc'][0]} is wrong: {first['msg']}.", FORM) from error
        if case.id in cases:
            raise UsageProblem(f"In {place}, the id {case.id!r} is taken by an earlier case.", "Give each its own.")
        if case.commit and not case.folder:
            raise UsageProblem(f"In {place}, there is a commit but no folder.", "Name its repository as the folder.")
        if case.fix_commit and not case.commit:
            raise UsageProblem(f"In {place}, there is a fix_commit but no commit.", "Name the commit to start from.")
        folder = (file.parent / os.path.expanduser(case.folder)).resolve() if case.folder else None
        cases[case.id] = case.model_copy(update={"folder": folder})
    if not cases:
        raise UsageProblem(f"{file} has no cases.", FORM)
    return list(cases.values())


def chosen(cases: Sequence[Case], only: Sequence[str], limit: int | None) -> list[Case]:
    if unknown := set(only) - {case.id for case in cases}:
        known = ", ".join(case.id for case in cases[:20])
        raise UsageProblem(f"There is no case {min(unknown)!r}.", f"The first ids are: {known}")
    wanted = [case for case in cases if case.id in only or not only][:limit]
    for case in wanted:
        if case.folder and not case.folder.is_dir():
            raise UsageProblem(f"The case {case.id} needs the folder {case.folder}.", "Put it there, or use --only.")
    return wanted


def _entries(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if not file.is_file():
        raise UsageProblem(f"There is no file at {file}.", "Name a file of cases, or none for the suite.")
    if file.stat().st_size > MOST_BYTES:
        raise UsageProblem(f"{file} is over 1 GiB.", "Split it, or give its cases folders in the place of files.")
    place = str(file)
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".toml":
            table = tomllib.loads(text)
            for number, fields in enumerate(table.get("case", []), 1):
                files = {**table.get("files", {}), **fields.get("files", {})}
                yield f"case {number} of {file}", {"format": table.get("format", 1), **fields, "files": files}
            return
        for number, line in enumerate(text.split("\n"), 1):
            place = f"line {number} of {file}"
            if line.strip():
                yield place, {**json.loads(line)}
    except UnicodeDecodeError as error:
        raise UsageProblem(f"{file} is not in UTF-8.", "Save it as UTF-8.") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UsageProblem(f"Cannot read a case from {place}: {error}.", FORM) from error


def _from_swe_bench(fields: Mapping[str, Any], repos: Path | None) -> dict[str, Any]:
    """Return a case with only what an agent may see. SWE-bench's own harness grades the predictions."""
    if not repos:
        raise UsageProblem("These are SWE-bench's instances.", "Clone each OWNER/NAME into a folder, and give --repos.")
    return {
        "id": fields["instance_id"],
        "prompt": fields.get("problem_statement"),
        "folder": repos.resolve() / str(fields.get("repo")),
        "commit": fields.get("base_commit", ""),
    }
