"""The folder that the agent works in, and the bounds that the file tools keep to."""

import codecs
import contextlib
import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.rules.files import PROJECT_FOLDER, built_in
from inhouse.agent.rules.policy import Policy, Verdict, strictest
from inhouse.agent.rules.rule import Act
from inhouse.agent.secrets.masks import MaskError, Masks
from inhouse.agent.workspace.disk import blob_id, read_file, replace_file
from inhouse.hardware.programs import leads_through

MAX_FILE_BYTES = 16 * 2**20
TMP = Path("/tmp")
SHARED_MEMORY = ".inhouse-memory"
"""A project's shared notes are at the top of its checkout, since a command could rename a folder above them."""
READ_ONLY = {".git": "git", PROJECT_FOLDER: "the user, and holds the agent's rules", ".claude": "the user"}
"""Wherever they are in the workspace, each with its owner."""
UNDECODED = re.compile("[\udc80-\udcff]")
OTHER_ENCODING = re.compile(
    r"""(?i)(?:.*\n)?(?:#|<\?xml|@).*(?:coding[:=]|charset)\s*["']?(?:iso|latin|cp|windows|shift|euc|gb|big5|koi)"""
)
"""A declaration in the first two lines, as Python, Ruby, XML and CSS have it."""


class ToolError(Exception):
    """A call failed. The message is for the model."""


@dataclass(frozen=True)
class StandIn:
    """A worktree, which commands also see in the place of the checkout that it was made from."""

    worktree: Path
    origin: Path
    lent: tuple[str, ...]
    """The origin's folders of installed packages, which a worktree lacks."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    hidden: tuple[Path, ...] = ()
    """Folders of inhouse's own that lie inside it."""
    stand_in: StandIn | None = None
    rules: Policy | None = None
    """The rules that hold here. Without any, the built-in ones do."""
    private: tuple[Path, ...] = ()
    """Folders of inhouse's own that lie elsewhere, which may yet be in a command's view."""
    home: Path | None = None
    """The home folder, if the user started there. The workspace is then an empty folder, and nothing is writable."""
    document_texts: Path | None = None
    """The folder that keeps the text of converted documents. Without one, it is kept until the process ends."""
    added: tuple[Path, ...] = ()
    """The folders that the user has added. They are worked in as `root` is, and their files go by absolute names."""
    manuals: tuple[Path, ...] = ()
    """The folders and files on the shelf of manuals, which the file tools may read and commands do not see."""
    masks: Masks = field(default_factory=Masks, compare=False)
    _permitted: set[tuple[Path, bool]] = field(default_factory=set, compare=False)

    @functools.cached_property
    def policy(self) -> Policy:
        return self.rules or Policy((built_in("defaults", Path(self._as_ruled(self.root))),))

    @property
    def roots(self) -> tuple[Path, ...]:
        return (self.root, *self.added)

    def root_of(self, path: Path) -> Path | None:
        """Return the one of `roots` that an absolute path is in, if there is one."""
        return next(filter(path.is_relative_to, self.roots), None)

    def name_of(self, place: Path) -> str:
        """Return the name by which checkpoints and the model know a file: relative within `root`, or else absolute."""
        return str(place.relative_to(self.root) if place.is_relative_to(self.root) else place)

    def is_in_added(self, name: str) -> bool:
        """Return whether a name of a checkpoint's is that of an added folder or of something in one."""
        return name.startswith(self._added_prefixes)

    @functools.cached_property
    def _added_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{folder}/" for folder in self.added)

    def resolve(self, path: str, *, writing: bool = False) -> Path:
        """Return where `path` leads, with every link followed, if that is within the bounds that no rule moves."""
        if self.home:
            raise ToolError("The user started in the home folder, so no file is open. Use bash with outside=true.")
        target = Path(os.path.realpath(self.root / path))
        unresolved = os.path.realpath(target) != str(target)  # realpath gives up at a loop, leaving later links.
        if unresolved or not self.root_of(target) or any(map(target.is_relative_to, self.hidden)):
            raise ToolError(f"{path} is outside the workspace. Give a path within it, such as ./name, or use bash.")
        for spelling in (target, Path(os.path.normpath(self.root / path))) if writing else ():
            for part in Path(os.path.relpath(spelling, self.root_of(spelling) or self.root)).parts:
                if owner := READ_ONLY.get(part.lower()):
                    raise ToolError(f"{path} is read-only: it belongs to {owner}.")
        return target

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """Return where `path` leads, as `resolve` does, if the rules allow it too."""
        target = self.resolve(path, writing=writing)
        verdict = self.restriction(path, writing=writing)
        if verdict.decision != "allow" and (target, writing) not in self._permitted:
            raise ToolError(f"{path} is off limits. {verdict.why}")
        return target

    def may_read(self, path: str, tool: str = "read") -> bool:
        with contextlib.suppress(ToolError):
            return (self.resolve(path), False) in self._permitted or self.restriction(
                path, tool=tool
            ).decision == "allow"
        return False

    def permit(self, path: str, *, writing: bool) -> None:
        """Open a path that the rules ask about, once the user has agreed."""
        self._permitted.update((self.resolve(path), way) for way in {False, writing})

    def restriction(self, path: str | Path, *, writing: bool = False, tool: str = "read") -> Verdict:
        """Return the verdict of the rules for paths. One for read, edit or write holds for every tool that does so."""
        tools = {"read", tool}
        if writing:
            tools |= {"edit", "write"}
        return strictest(
            self.policy.specific(Act(tool, name)) for name in self.spellings(path) for tool in sorted(tools)
        )

    def spellings(self, path: str | Path) -> set[str]:
        """Return a path as it is given and with its links followed, since a rule may name either."""
        return {self._as_ruled(Path(way(self.root / path))) for way in (os.path.normpath, os.path.realpath)}

    def _as_ruled(self, path: Path) -> str:
        """Return the path by which rules know a file. The rules for a checkout hold in its worktree."""
        if self.stand_in and path.is_relative_to(self.stand_in.worktree):
            return str(self.stand_in.origin / path.relative_to(self.stand_in.worktree))
        return str(path)

    def read(self, path: str) -> str:
        """Return a file's text.

        Its masked secrets, and bytes that are not UTF-8, survive the way back through `write`.
        """
        return self.masks.masked(self._text(path, self.locate(path)))

    def version(self, path: str) -> str:
        """Return the id that checkpoints give to a file's present content."""
        return blob_id(self._text(path, self.locate(path)).encode(errors="surrogateescape"))

    def learn_keys(self, path: str) -> None:
        with contextlib.suppress(ToolError, OSError):
            self.masks.learn_keys(self._text(path, self.locate(path)))

    def _text(self, path: str, file: Path) -> str:
        if not file.is_file():
            raise ToolError(f"{path} is not a regular file." if file.exists() else f"{path} does not exist.")
        if (size := file.stat().st_size) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB. Use search or bash on it.")
        data = read_file(file, MAX_FILE_BYTES)
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in data:
            raise ToolError(f"{path} is not UTF-8 text, but UTF-16. Use iconv in bash on it.")
        if b"\0" in data:
            raise ToolError(f"{path} is not UTF-8 text, but {size:,} bytes of binary data. Use bash on it.")
        return data.decode(errors="surrogateescape")

    def write(self, path: str, text: str) -> None:
        file = self.locate(path, writing=True)
        if file.exists() and not os.access(file, os.W_OK):
            raise ToolError(f"{path} is read-only.")
        if blocker := next(filter(Path.is_file, file.parents), None):
            raise ToolError(f"{self.name_of(blocker)} is a file, not a folder.")
        before = self._text(path, file) if file.exists() else ""
        try:
            text = self.masks.unmasked(text, before)
        except MaskError as error:
            raise ToolError(str(error)) from error
        if _mixes_encodings(before, text):
            raise ToolError(
                f"{path} is not in UTF-8, and this would garble it. Only an edit that adds plain ASCII is safe."
            )
        replace_file(file, text.encode(errors="surrogateescape"), in_place=self._has_own_links(file), resolved=True)

    def _has_own_links(self, file: Path) -> bool:
        """Return whether a file exists and has no name outside the workspace. Such a hard link must not change."""
        if not file.exists():
            return False
        status = file.stat()
        if status.st_nlink == 1:
            return True
        names = [entry.path for entry in self._files() if entry.inode() == status.st_ino and file.samefile(entry)]
        with contextlib.suppress(ToolError):
            return len({self.locate(name, writing=True) for name in names}) == status.st_nlink
        return False

    def _files(self) -> Iterator[os.DirEntry[str]]:
        """Yield the workspace's files, but for those in a .git, a hidden folder or a tool's cache."""
        folders = list(map(str, self.roots))
        for folder in folders:
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        yield entry
                    elif not (entry.name == ".git" or Path(entry) in self.hidden or is_cache(entry.path)):
                        folders.append(entry.path)


class ScratchFiles(Workspace):
    """The sandbox's own /tmp, which the host keeps at `root`. The file tools name its files as commands do."""

    @classmethod
    def beside(cls, workspace: Workspace, root: Path) -> "ScratchFiles":
        """Return the files at `root`, with the workspace's rules, masks and permissions."""
        return cls(
            root,
            rules=workspace.policy,
            document_texts=workspace.document_texts,
            masks=workspace.masks,
            _permitted=workspace._permitted,
        )

    def resolve(self, path: str, *, writing: bool = False) -> Path:
        if not Path(path).is_relative_to(TMP):
            raise ToolError(f"{path} is not in {TMP}.")
        try:
            return super().resolve(str(Path(path).relative_to(TMP)), writing=writing)
        except ToolError as error:
            raise ToolError(f"{path} is not open to this tool. Use bash on it.") from error


def granted_places(paths: Iterable[str], home: Path, *roots: Path) -> tuple[Path, ...]:
    """Return those of the granted `paths` that exist, and that no link in the workspace could redirect."""
    places = (home / path[2:] if path.startswith("~/") else Path(path) for path in paths)
    return tuple(place for place in places if os.path.exists(place) and not leads_through(place, roots))


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def is_cache(folder: str) -> bool:
    return folder.endswith("/__pycache__") or os.path.exists(f"{folder}/CACHEDIR.TAG")


def _mixes_encodings(before: str, after: str) -> bool:
    """Tell whether characters would be added as UTF-8 to a file that has, or declares, another encoding."""
    is_declared = before and before.isascii() and OTHER_ENCODING.match(after)
    if not (is_declared or UNDECODED.search(before)):
        return False
    return any(not character.isascii() for character in Counter(after) - Counter(before))
