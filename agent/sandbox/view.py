"""What a command sees of the host, on any tier. It starts empty, so no socket or secret is forgotten."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from inhouse.agent.rules.rule import SandboxSettings
from inhouse.agent.sandbox.activation import find_activation, interpreter_folders, without_inhouses
from inhouse.agent.sandbox.caches import caches_in, uv_variables
from inhouse.agent.sandbox.package_managers import manager_settings
from inhouse.agent.sandbox.proxy import Proxy, proxy_for
from inhouse.agent.workspace.files import Workspace, granted_places, is_environment
from inhouse.hardware.programs import beyond, leads_through
from inhouse.models import shipped

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/sys/devices/system/cpu")
TOOLCHAINS = (
    *(".pyenv", ".nvm", ".rbenv", ".asdf", ".volta", ".sdkman/candidates", ".rustup", ".cargo/bin", ".local/lib"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs", ".local/share/mise/installs"),
    *(".local/share/fnm", ".cache/pypoetry/virtualenvs", ".cache/ms-playwright", ".cache/node/corepack"),
)
"""These folders below home hold programs but no credentials. The shims and links on PATH lead into these."""
UNPACKED = {
    "pkg/tool": ("api", "lib", "pkg", "src", "go.env", "VERSION"),
    "lib/modules": ("conf", "include", "jmods", "lib", "release"),
    "bin/m2.conf": ("boot", "conf/logging", "lib"),
    "bin/gradle": ("lib",),
    "libexec/pyenv": ("bin", "libexec", "plugins", "pyenv.d", "version", "versions"),
    "include/node": ("include", "lib"),
}
"""What marks the folder around one on PATH as a Go, JDK, Maven, Gradle, pyenv or Node, and the parts that it needs.

Only those are shown, since it may have been unpacked into a folder with other things, such as ~/.local.
"""
TOOLCHAIN_VARIABLES = ("GOROOT", "JAVA_HOME", "RUSTUP_HOME", "PYENV_ROOT", "RBENV_ROOT", "NVM_DIR")
PASSED_ON = re.compile(
    "PATH|USER|LOGNAME|TERM|TZ|LANG|LANGUAGE|LC_[A-Z]+|CI|NO_COLOR|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|LD_LIBRARY_PATH"
    "|(PYENV|RBENV)_(ROOT|VERSION)|NVM_DIR|NODE_PATH|JAVA_HOME|GOROOT|RUSTUP_(HOME|TOOLCHAIN)"
    "|EMAIL|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)"
)
"""Any other variable might be a secret."""


@dataclass(frozen=True)
class SandboxView:
    workspace: Workspace
    home: Path
    top: Path
    """The checkout around the workspace, or else the workspace."""
    toolchains: tuple[Path, ...]
    readable: tuple[Path, ...]
    """The checkout, its repository, and what rules grant."""
    writable: tuple[Path, ...]
    """The added folders, and the paths that rules grant for writing."""
    caches: Mapping[str, Path]
    """The package caches, by their places below home."""
    mirrors: Mapping[str, str]
    """The text of each file of settings for package mirrors, by its place below home."""
    environment: Mapping[str, str]
    granted_variables: Mapping[str, str]
    """The variables that a container gets too: those that rules grant, and those that lead to mirrors and hosts."""
    host_environment: Mapping[str, str]
    """The variables of programs that run outside.

    No search path among them leads to what a command could have written.
    """
    proxy: Proxy

    @property
    def root(self) -> Path:
        return self.workspace.root

    @property
    def surveyed(self) -> tuple[Path, ...]:
        """The folders in which the rules hide and protect files: `top`, and the added ones beyond it."""
        return (self.top, *(folder for folder in self.workspace.added if not folder.is_relative_to(self.top)))

    @property
    def settings(self) -> SandboxSettings:
        return self.workspace.policy.sandbox

    @property
    def ports(self) -> tuple[int, ...]:
        """The ports of the host's loopback that commands reach: the granted ones, and those that lead to mirrors."""
        return (*self.settings.ports, *self.proxy.ports)

    def settings_for(self, *, is_offline: bool) -> SandboxSettings:
        """Return the settings with the network and all the ports that one command gets."""
        update = {"network": False, "ports": ()} if is_offline else {"ports": self.ports}
        return self.settings.model_copy(update=update)

    def places_of(self, real: Path) -> Iterator[Path]:
        """Yield the paths at which a command would find a file of the host's."""
        shown = (self.root, *self.toolchains, *self.readable, *self.writable, *self.caches.values())
        for folder in (*map(Path, SYSTEM), *shown):
            if real.is_relative_to(top := os.path.realpath(folder)):
                yield folder / real.relative_to(top)

    def covers_for(self, private: Iterable[Path]) -> list[Path]:
        """Return the places at which private folders have to be covered, as under /opt. Granted ones stay."""
        kept = {Path(os.path.realpath(folder)) for folder in (*self.readable, *self.writable)}
        kept.update(place for folder in map(Path, SYSTEM) for place in (folder, folder.resolve(), *folder.parents))
        return sorted(
            {place for real in private if os.path.exists(real) and real not in kept for place in self.places_of(real)}
        )


def view_of(workspace: Workspace, environment: Mapping[str, str], shown: Iterable[Path] = ()) -> SandboxView:
    root = workspace.root
    settings = workspace.policy.sandbox
    named_home = environment.get("HOME") or str(Path.home())
    home = Path(named_home).resolve()

    def safe(folders: Iterable[Path], counts: Callable[[Path], bool] = Path.is_dir) -> tuple[Path, ...]:
        found = {
            folder: Path(os.path.realpath(folder)) for folder in folders if not leads_through(folder, workspace.roots)
        }
        return tuple(
            f for f, real in found.items() if counts(real) and not (home.is_relative_to(real) or _is_tmp(real))
        )

    around = () if workspace.home else safe(_repository(root))
    writable = (*workspace.added, *granted_places(settings.write, home, *workspace.roots))
    readable = granted_places(settings.read, home, *workspace.roots)
    top = next(filter(root.is_relative_to, around), root)
    variables = {n: v for n, v in environment.items() if any(fnmatchcase(n, wanted) for wanted in settings.variables)}
    inside = {name: value for name, value in without_inhouses(environment).items() if PASSED_ON.fullmatch(name)}
    # Python trusts a cached module of the same size and second, and so can miss a quick edit.
    inside |= {"HOME": named_home, "PYTHONDONTWRITEBYTECODE": "1"}
    proxy = proxy_for(workspace.policy)
    for_managers, mirror_files = manager_settings(workspace.policy, root, home, environment)
    for_managers |= proxy.variables
    inside |= for_managers | uv_variables(workspace, top) | variables
    granted = (*readable, *writable)
    interpreter = interpreter_folders(workspace, find_activation(workspace, top, inside).python)
    return SandboxView(
        workspace,
        home,
        top,
        safe([*users_toolchains(home, environment), *interpreter, *_installation(workspace.private)], Path.exists),
        (*around, *readable, *safe(shown, Path.exists), *proxy.readable),
        writable,
        {name: cache for name, cache in caches_in(home, environment).items() if safe([cache])},
        {n: text for n, text in mirror_files.items() if not any(map((home / n).is_relative_to, granted))},
        inside,
        (for_managers if proxy.ports else {}) | variables,
        host_environment(environment, [root, *writable]),
        proxy,
    )


def host_environment(environment: Mapping[str, str], writable: list[Path]) -> dict[str, str]:
    variables = {name: value for name, value in environment.items() if not name.startswith("INHOUSE_")}
    for name in variables.keys() & {"PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "NODE_PATH"}:
        if kept := beyond(writable, variables.pop(name).split(os.pathsep)):
            variables[name] = os.pathsep.join(kept)
    return variables


def private(folder: Path) -> Iterator[Path]:
    """Yield what this user can read in a folder but others cannot: for root, password hashes and keys."""
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode) or not os.access(path, os.R_OK):
            continue
        if not mode & stat.S_IROTH:
            yield path
        elif stat.S_ISDIR(mode) and os.access(path, os.X_OK):
            yield from private(path)


def _is_tmp(folder: Path) -> bool:
    return folder == Path("/tmp").resolve()


def users_toolchains(home: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    yield from (home / name for name in TOOLCHAINS)
    yield from filter(Path.is_absolute, (Path(environment.get(name, "")) for name in TOOLCHAIN_VARIABLES))
    folders = [*environment.get("PATH", "").split(os.pathsep), f"{environment.get('VIRTUAL_ENV', '.')}/bin"]
    for folder in filter(Path.is_absolute, map(Path, folders)):
        yield folder.parent if is_environment(folder.parent) else folder
        for mark, parts in UNPACKED.items():
            if os.path.exists(folder.parent / mark):
                yield from (folder.parent / part for part in parts)


def _installation(private: tuple[Path, ...]) -> Iterator[Path]:
    """Yield inhouse's Python and ripgrep, where they share a folder with its state."""
    folders = filter(None, (shipped.find(), Path(sys.prefix), Path(sys.base_prefix)))
    return (folder for folder in folders if any(map(folder.is_relative_to, private)))


def _repository(root: Path) -> Iterator[Path]:
    """Yield the checkout around the workspace and, for a worktree or submodule, its repository."""
    top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), None)
    if top is None:
        return
    yield top
    if (top / ".git").is_file() and (shared := repository_of(top)):
        yield shared


def repository_of(top: Path) -> Path | None:
    """Return the git folder that a checkout has in common with its repository's other worktrees, if it is one."""
    if not os.path.isfile(top / ".git"):
        is_folder = os.path.exists(top / ".git") and not (top / ".git").is_symlink()
        return top / ".git" if is_folder else None
    own = git_folder(top)
    shared = own.parent.parent if (own / "commondir").exists() else own
    # A command may have written that file, to name some other repository.
    is_acknowledged = os.path.realpath(own / short_file(own / "gitdir")) == str(top / ".git")
    is_inside = any(own.is_relative_to(folder / ".git") for folder in top.parents)
    return shared if (shared / "objects").is_dir() and (is_acknowledged or is_inside) else None


def git_folder(top: Path) -> Path:
    return Path(os.path.realpath(top / (short_file(top / ".git").removeprefix("gitdir:").strip() or ".git")))


def short_file(file: Path) -> str:
    """Return the text of one of git's small files, or an empty one if it cannot be read."""
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    return file.read_text(errors="replace").strip().replace("\0", "") if is_readable else ""
