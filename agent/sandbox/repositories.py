"""What commands are shown of a git repository that holds denied files, now or in its history.

Its objects are replaced by a copy in which each denied content is a short notice. Its index is replaced by one that
has git skip the hidden files, which it could neither read nor replace.
"""

import functools
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.view import SandboxView, git_folder
from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.repository import as_input, index_of, names_in
from inhouse.agent.workspace.git.state import GitState
from inhouse.agent.workspace.locks import Locks, key_of
from inhouse.hardware.errors import Problem
from inhouse.hardware.scratch import remove

NOTICE = b"[The rules hide this file's content.]\n"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
EVERYTHING = ("--all", "--reflog", "--ignore-missing")
MAX_PACKS = 50
"""Each update of a copy adds a pack. With more than these it is made again."""


class Repository(GitState):
    def __init__(self, top: Path, git_dir: Path, workspace: Workspace) -> None:
        super().__init__(top, git_dir, workspace.root)
        self.workspace = workspace
        stand_in = workspace.stand_in
        self._origin = stand_in.origin if stand_in and top == stand_in.worktree else top
        self._objects_stamp: object = None
        self._index_stamp: object = None
        self._objects_copy: Path | None = None
        self._index_copy: Path | None = None

    @property
    def shown_objects(self) -> Path:
        """The folder with the objects that commands may read, as `objects` last found it."""
        return self._objects_copy or self.common / "objects"

    def hidden_objects(self) -> set[str]:
        """Return the ids of the contents that commands see only a notice of."""
        notices = self._objects_copy.glob("??/*") if self._objects_copy else ()
        return {file.parent.name + file.name for file in notices}

    def programs(self) -> Iterator[Path]:
        """Return the folders and files from which git runs hooks or takes settings."""
        yield self.common / "hooks"
        try:  # Without the settings that inhouse gives git, which would be listed too.
            git = self.git.using(GIT_CONFIG_COUNT="0")
        except Problem:  # git does not work here, and so runs no hook.
            return
        listed = git.attempt("config", "-z", "--path", "--get-regexp", r"^(core\.hookspath|include.*\.path)$")
        for entry in names_in(listed.stdout):
            key, _, value = entry.partition("\n")
            if value:
                yield (self.top if key == "core.hookspath" else self.common) / value

    def objects(self, cache: Path) -> Path | None:
        """Return the folder that stands in for the objects, or None if none of them is denied."""
        real = self.common / "objects"
        stamp = sorted((folder, folder.stat().st_mtime_ns) for folder in (self.git_dir, *real.iterdir()))
        if stamp != self._objects_stamp:
            name = f"{key_of(self._origin)}-{self._rules_key()}"
            with Locks(cache / "locks").held(name):
                self._objects_copy = self._update(cache / name)
            self._objects_stamp = stamp
        return self._objects_copy

    def index_copy(self, hidden: Sequence[Path], scratch: Path) -> Path | None:
        """Return the file that stands in for the index, or None if no tracked file is hidden."""
        real = self.git_dir / "index"
        names = [str(path.relative_to(self.top)) for path in hidden if path.is_relative_to(self.top)]
        if not (names and real.is_file()):
            return None
        if (stamp := (real.stat().st_ctime_ns, names)) != self._index_stamp:
            self._index_stamp = stamp
            self._index_copy = None
            files = set(names)
            folders = tuple(f"{name}/" for name in names)
            if tracked := [name for name in index_of(self.git) if name in files or name.startswith(folders)]:
                copy = scratch / f"index-{key_of(self.git_dir)}"
                copy.unlink(missing_ok=True)
                shutil.copy2(real, copy)  # git weighs the times of its files against that of the index.
                marking = self.git.using(GIT_INDEX_FILE=str(copy))
                marking.attempt("update-index", "--skip-worktree", "-z", "--stdin", given=as_input(tracked))
                self._index_copy = copy
        return self._index_copy

    def _rules_key(self) -> str:
        policy = self.workspace.policy
        rules = [
            (source.trusted, str(source.top), rule.decision, rule.tool, rule.path)
            for source in (*policy.sources, *policy.inner_sources)
            for rule in source.permissions.rule
            if rule.path
        ]
        return hashlib.sha256(repr(rules).encode()).hexdigest()[:16]

    def _update(self, folder: Path) -> Path | None:
        """Look at the objects that are new since the last time, and copy them if there is or has to be a copy."""
        record = folder / "seen.json"
        copy = folder / "objects"
        seen = _seen(record) if len(list(copy.glob("pack/*.pack"))) <= MAX_PACKS else None
        if seen is None:  # The notices stay, since a command can make their contents unreachable, and so unlisted.
            remove(copy / "pack")
        tips = self.git.text("rev-list", "--no-walk", *EVERYTHING).split()
        objects = self._listed(seen or ())
        denied = self._denied(objects)
        if denied and seen and not copy.exists():
            record.unlink()
            return self._update(folder)
        if denied or copy.exists():
            self._copy(objects.keys(), denied, copy)
        replace_file(record, json.dumps({"top": str(self._origin), "tips": tips}).encode())
        return copy if copy.exists() else None

    def _listed(self, but_from: Sequence[str]) -> dict[str, str]:
        """Return each object's id with a path that it has, but for those that some commits lead to."""
        excluded = "".join(f"^{commit}\n" for commit in but_from).encode()
        options = ("--objects", "--missing=allow-any", *EVERYTHING, "--indexed-objects", "--stdin")
        rows = self.git.text("rev-list", *options, given=excluded).split("\n")
        return {name: path for name, _, path in (row.partition(" ") for row in rows if row)}

    def _denied(self, objects: dict[str, str]) -> set[str]:
        """Return the ids of the denied contents. One that an open file has too, as a template may, is no secret."""
        is_suspect = functools.cache(self.workspace.policy.suspect_names.fullmatch)
        is_all_suspect = any(map(is_suspect, self.top.parts))

        @functools.cache
        def is_denied(path: str) -> bool:
            if not (is_all_suspect or any(map(is_suspect, path.split("/")))):
                return False
            return self.workspace.restriction(self.top / path).decision != "allow"

        suspects = {name for name, path in objects.items() if path and is_denied(path)} - {EMPTY_BLOB}
        if not suspects:
            return set()
        suspects -= {entry.blob for path, entry in index_of(self.git).items() if not is_denied(path)}
        return {name for name, kind in _kinds(self.git, suspects) if kind == "blob"}

    def _copy(self, objects: Collection[str], denied: Collection[str], copy: Path) -> None:
        (copy / "pack").mkdir(parents=True, exist_ok=True)
        in_copy = self.git.using(GIT_OBJECT_DIRECTORY=str(copy))
        lacking = [name for name, kind in _kinds(in_copy, objects) if kind == "missing"]
        for name in filter(denied.__contains__, lacking):
            replace_file(copy / name[:2] / name[2:], zlib.compress(b"blob %d\0%b" % (len(NOTICE), NOTICE)))
        if wanted := "".join(f"{name}\n" for name in lacking if name not in denied):
            # git would put its draft beside the real objects, were it not given them as an alternate.
            packing = in_copy.using(
                GIT_ALTERNATE_OBJECT_DIRECTORIES=json.dumps(str(self.common / "objects"), ensure_ascii=False)
            )
            packing(
                "pack-objects",
                "-q",
                "--window=0",
                "--delta-base-offset",
                str(copy / "pack/pack"),
                given=wanted.encode(),
            )


class Repositories:
    """The repositories in a command's view."""

    def __init__(self, view: SandboxView, cache: Path) -> None:
        self._view = view
        self._cache = cache
        self._known: dict[tuple[Path, Path], Repository] = {}
        _sweep(cache)

    def at(self, top: Path) -> Repository:
        git_dir = git_folder(top)
        return self._known.setdefault((top, git_dir), Repository(top, git_dir, self._view.workspace))

    def with_stand_ins(self, protected: ProtectedPaths, checkouts: Sequence[Path], scratch: Path) -> ProtectedPaths:
        """Add the stand-ins to `protected`.

        Objects that git cannot list are hidden, since any of them may be denied.
        """
        replaced = dict[Path, Path]()
        hidden = list(protected.hidden)
        for top in checkouts:
            repository = self.at(top)
            objects = Path(os.path.realpath(repository.common / "objects"))
            if not (objects.is_dir() and (places := list(self._view.places_of(objects)))):
                continue
            try:
                if copy := repository.objects(self._cache):
                    replaced |= dict.fromkeys(places, copy)
                if copy := repository.index_copy(protected.hidden, scratch):
                    replaced |= dict.fromkeys(self._view.places_of(repository.git_dir / "index"), copy)
            except (Problem, PermissionError):
                hidden += places
        shown = ((place, copy) for place, copy in replaced.items() if not any(map(place.is_relative_to, hidden)))
        return replace(protected, hidden=tuple(hidden), replaced=tuple(shown))


def _sweep(cache: Path) -> None:
    """Delete the copies of checkouts that are gone."""
    for record in cache.glob("*/seen.json"):
        try:
            is_gone = not os.path.exists(json.loads(record.read_bytes())["top"])
        except (OSError, ValueError):
            continue
        if is_gone:
            remove(record.parent)


def _seen(record: Path) -> list[str] | None:
    try:
        return list(json.loads(record.read_bytes())["tips"])
    except (OSError, ValueError):
        return None


def _kinds(git: Git, objects: Collection[str]) -> Iterator[list[str]]:
    """Return each object's id with its type, or with "missing"."""
    given = "".join(f"{name}\n" for name in objects).encode()
    rows = git.text("cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)", given=given)
    return (row.split() for row in rows.splitlines())
