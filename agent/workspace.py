"""The folder that the agent works in, and the bounds that the file tools keep to."""

import os
import re
import shutil
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MAX_FILE_BYTES = 16 * 2**20
DRAFT = re.compile(r"\.inhouse-[0-9a-f]{32}")
"""The name of a file that is still being written."""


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

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """Where `path` leads, with every link followed."""
        target = Path(os.path.realpath(self.root / path))
        unresolved = os.path.realpath(target) != str(target)  # realpath gives up at a loop, leaving later links.
        if unresolved or not target.is_relative_to(self.root) or any(map(target.is_relative_to, self.hidden)):
            raise ToolError(f"{path} is outside the workspace.")
        if writing and ".git" in (part.lower() for part in target.relative_to(self.root).parts):
            raise ToolError(f"{path} is read-only: it belongs to git.")
        return target

    def read(self, path: str) -> str:
        """A file's text. Bytes that are not UTF-8 survive the way back through `write`."""
        file = self.locate(path)
        if not file.is_file():
            raise ToolError(f"{path} is not a regular file." if file.exists() else f"{path} does not exist.")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB. Use search or bash on it.")
        data = file.read_bytes()
        if b"\0" in data:
            raise ToolError(f"{path} is not UTF-8 text. Use bash on it.")
        return data.decode(errors="surrogateescape")

    def write(self, path: str, text: str) -> None:
        file = self.locate(path, writing=True)
        if file.exists() and not os.access(file, os.W_OK):
            raise ToolError(f"{path} is read-only.")
        if blocker := next(filter(Path.is_file, file.parents), None):
            raise ToolError(f"{blocker.relative_to(self.root)} is a file, not a folder.")
        replace_file(file, text.encode(errors="surrogateescape"))

    def walk(self) -> Iterator[os.DirEntry[str]]:
        """Every file, link and folder, shallow ones first, but nothing inside a .git. Tools' caches are left out."""
        folders = deque([str(self.root)])
        hidden = set(map(str, self.hidden))
        while folders:
            try:
                entries = sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name)
            except OSError:
                continue
            for entry in entries:
                if entry.name == ".git" or not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif not (entry.path in hidden or is_cache(entry.path)):
                    yield entry
                    folders.append(entry.path)


def is_cache(folder: str) -> bool:
    return folder.endswith("/__pycache__") or os.path.exists(f"{folder}/CACHEDIR.TAG")


def replace_file(file: Path, data: bytes, mode: int | None = None) -> None:
    """Write `file` whole or not at all. It keeps its mode unless one is given and, for root, its owner."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".inhouse-{uuid.uuid4().hex}")
    try:
        draft.touch(0o666 if mode is None else 0o600)
        draft.write_bytes(data)
        if file.exists():
            if not os.geteuid():
                shutil.chown(draft, file.stat().st_uid, file.stat().st_gid)
            shutil.copymode(file, draft)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
