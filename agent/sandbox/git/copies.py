"""The copies of .git that a sandbox's commands work on, and how each tier shows them."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.events import GitChange
from inhouse.agent.sandbox.git.private_copy import PrivateCopy
from inhouse.agent.sandbox.git.settings import user_files
from inhouse.agent.sandbox.repositories import Repositories, Repository
from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers.base import Tier
from inhouse.agent.sandbox.tiers.on_host import WithPrivateHome
from inhouse.agent.text.listing import listed
from inhouse.agent.workspace.git.command import as_variables, search_path
from inhouse.agent.workspace.git.untrusted import UntrustedFolder
from inhouse.agent.workspace.locks import key_of
from inhouse.hardware.errors import Problem

MOUNTED_AT = Path("/run/inhouse-git")
MAX_COPIES = 16
"""Each adds mounts to every command. The repositories beyond these, which lie deepest, stay read-only."""


class GitCopies:
    """Commands get the copies once `is_enabled` is set, by whoever will publish their changes."""

    def __init__(self, tier: Tier, repositories: Repositories) -> None:
        self._tier = tier
        self._repositories = repositories
        self._can_mount = tier.has_mounts
        self._copies: dict[Repository, PrivateCopy] = {}
        self._protected = ProtectedPaths()
        self._settings: Path | None = None
        self.is_enabled = False
        self.obstacle = ""
        """Why a repository had to stay read-only for the last command, if one had to."""
        self._notes = list[str]()
        self.refusals = list[str]()
        """Why changes did not reach a repository, for the run's report."""

    def show(
        self, protected: ProtectedPaths, checkouts: Sequence[Path], variables: Mapping[str, str], *, is_idle: bool
    ) -> tuple[ProtectedPaths, Mapping[str, str]]:
        """Add the copies to a command's mounts and variables. `is_idle` says that no other command is running."""
        if not self.is_enabled or self._tier.name == "none":
            return protected, variables
        settings = self._user_settings()
        seen_at = MOUNTED_AT / "user" if self._can_mount else settings
        variables = {"GIT_CONFIG_SYSTEM": f"{seen_at}/config", **variables}
        if protected.is_read_only:  # Git LFS writes even for git status.
            scratch = self._tier.own if isinstance(self._tier, WithPrivateHome) else Path("/")
            variables |= as_variables({"lfs.storage": str(scratch / "tmp/lfs")})
            return (self._mounted(protected, (), settings) if self._can_mount else protected), variables
        self._protected = protected
        copies = list(self._refreshed(checkouts, is_idle=is_idle))
        if self._can_mount:
            return self._mounted(protected, copies, settings), variables
        paths = (path for copy in copies for path in (copy.real.git_dir, copy.real.top, copy.folder.path))
        UntrustedFolder(settings).write("git-copies", "".join(f"{path}\0" for path in paths))
        search = variables.get("PATH") or self._tier.view.environment.get("PATH", os.defpath)
        return protected, variables | {"PATH": f"{settings}:{search}"}

    @property
    def have_changed(self) -> bool:
        return any(copy.has_changed for copy in self._copies.values())

    def propose(self) -> list[GitChange]:
        """Return the checked changes that commands have made since the last time. Each is to be published next."""
        changes = []
        for copy in self._copies.values():
            with self._refusing(copy):
                if copy.has_changed:
                    change, kept_back = copy.propose((*self._protected.read_only, *self._protected.hidden))
                    changes += [change] if change else []
                    if kept_back:
                        self._notes.append(f"[The change to {listed(kept_back)} holds only in this sandbox.]")
        return changes

    def publish(self, change: GitChange) -> bool:
        """Make a proposed change in the real repository, and return whether that worked."""
        copy = next(copy for real, copy in self._copies.items() if str(real.git_dir) == change.git_dir)
        with self._refusing(copy):
            copy.publish(change)
            return True
        return False

    def drop(self) -> None:
        """Forget what commands have done since the last proposal. The next command gets the real state again."""
        for copy in self._copies.values():
            if copy.has_changed:
                copy.discard()

    def take_notes(self) -> list[str]:
        """Return what the model has yet to be told."""
        notes = self._notes
        self._notes = []
        return notes

    @contextlib.contextmanager
    def _refusing(self, copy: PrivateCopy) -> Iterator[None]:
        try:
            yield
        except (Problem, OSError) as error:
            copy.discard()
            why = self._tier.view.workspace.masks.masked(" ".join(str(error).split()))
            self.refusals.append(f"What a command did in git was dropped. {why}")
            self._notes.append(f"[What this did in git was dropped, but the files stay as they are. {why}]")

    def _refreshed(self, checkouts: Sequence[Path], *, is_idle: bool) -> Iterator[PrivateCopy]:
        """Yield the copies that are ready for a command. A repository that git cannot read stays read-only."""
        writable = list(filter(self._is_writable, map(self._repositories.at, checkouts)))
        self.obstacle = f"Git can change only {MAX_COPIES} repositories." if len(writable) > MAX_COPIES else ""
        for real in writable[:MAX_COPIES]:
            try:
                copy = self._copy_of(real, is_idle=is_idle)
                objects = self._borrowed(real) / "objects" if self._can_mount else real.shown_objects
                copy.refresh(objects, self._protected.hidden, is_idle=is_idle)
                self._link_shared(copy)
            except (Problem, OSError) as error:
                self.obstacle = error.cause if isinstance(error, Problem) else f"{error}."
            else:
                yield copy

    def _copy_of(self, real: Repository, *, is_idle: bool) -> PrivateCopy:
        copy = self._copies.get(real)
        if copy and copy.identity == real.git_dir.stat().st_ino:
            return copy
        if not is_idle:  # A job that is older than the repository can still write to the real one.
            raise Problem(f"Git can change {real.top} only once the running jobs have ended.", "Stop them.")
        self._copies[real] = PrivateCopy(real, self._new_folder(), self._tier.scratch)
        return self._copies[real]

    def _is_writable(self, real: Repository) -> bool:
        """Return whether a repository is the workspace's own or lies in it. A command can make .git name any other."""
        view = self._tier.view
        if any(map((real.common / "objects").is_relative_to, self._protected.hidden)):
            return False
        if real.top == view.top:
            return real.common == view.top / ".git" or real.common in view.readable
        own = (*view.workspace.roots, self._repositories.at(view.top).git_dir / "modules")
        is_inside = bool(view.workspace.root_of(real.top)) and any(map(real.git_dir.is_relative_to, own))
        return is_inside and real.common == real.git_dir and ".git" in real.git_dir.parts

    def _new_folder(self) -> Path:
        parent = self._tier.own if isinstance(self._tier, WithPrivateHome) else self._tier.scratch
        return Path(tempfile.mkdtemp(prefix="git-", dir=parent))

    def _user_settings(self) -> Path:
        """Return the folder with the user's settings and, on a tier without mounts, the stand-in for git."""
        if not self._settings:
            root = self._tier.view.root
            folder = UntrustedFolder(self._new_folder())
            for name, text in user_files(root, MOUNTED_AT / "user" if self._can_mount else folder.path).items():
                folder.write(name, text)
            if not self._can_mount:
                folder.write("git", Path(__file__).with_name("git.sh").read_text(), 0o755)
                folder.link("git-program", Path(shutil.which("git", path=search_path(root)) or "git"))
            self._settings = folder.path
        return self._settings

    def _borrowed(self, real: Repository) -> Path:
        return MOUNTED_AT / key_of(real.git_dir)

    def _link_shared(self, copy: PrivateCopy) -> None:
        """Give the copy a link to each shared folder, or the place for its mount."""
        for name, source in copy.shared.items():
            if self._can_mount and not source.is_symlink():
                copy.folder.make_folder(name)
            elif not (copy.folder.path / name).is_symlink():
                copy.folder.link(name, Path(os.path.realpath(source)))

    def _mounted(self, protected: ProtectedPaths, copies: Sequence[PrivateCopy], settings: Path) -> ProtectedPaths:
        """Put each copy in the place of the real folder. No mount lies deeper in one than a command can redirect."""
        writable = {copy.real.git_dir: copy.folder.path for copy in copies}
        shared = {MOUNTED_AT / "user": settings}
        (empty := self._tier.scratch / "empty").mkdir(exist_ok=True)
        for copy in copies:
            real = copy.real
            shared[self._borrowed(real) / "objects"] = real.shown_objects
            # Git LFS looks for its files beside the borrowed objects.
            if (lfs := real.common / "lfs/objects").is_dir() and lfs.resolve() == lfs:
                shared[self._borrowed(real) / "lfs/objects"] = lfs
            for name, source in copy.shared.items():
                if not source.is_symlink():
                    shared[real.git_dir / name] = source if source.is_dir() else empty

        def is_in_view(path: Path) -> bool:
            mount = next((folder for folder in (path, *path.parents) if folder in writable or folder in shared), None)
            return mount not in writable

        return replace(
            protected,
            hidden=tuple(filter(is_in_view, protected.hidden)),
            sockets=tuple(filter(is_in_view, protected.sockets)),
            replaced=(*shared.items(), *(pair for pair in protected.replaced if is_in_view(pair[0]))),
            writable_copies=tuple(writable.items()),
        )
