"""The installer, which install.sh starts on the bundle's Python. It imports no package, since there is none yet."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import venv
from collections.abc import Iterator, Sequence
from pathlib import Path

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem
from inhouse.models.progress import Advance, Progress
from inhouse.models.shipped import MARK, ORGANISATION
from inhouse.runtime.bundle import fleet_policy, parts
from inhouse.runtime.bundle.manifest import INSTALLER, Manifest
from inhouse.runtime.bundle.reading import verify
from inhouse.runtime.bundle.releases import Releases

SOURCE = "engines/llama-server/source"
"""This is where llama.cpp's source lies, in a bundle that has it built on the target."""
NEEDED = {"git": "undo does not work", "bwrap": "commands get a weaker sandbox"}


class PlainProgress:
    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    @contextlib.contextmanager
    def step(self, title: str) -> Iterator[Advance]:
        shown = ""
        is_terminal = sys.stderr.isatty()

        def advance(share: float) -> None:
            nonlocal shown
            bar = f"\r[{'#' * round(share * 30):<30}] {share:.0%}"
            if is_terminal and bar != shown:
                shown = bar
                print(bar, end="", file=sys.stderr, flush=True)

        self.note(f"{title}...")
        try:
            yield advance
        finally:
            if shown:
                print(file=sys.stderr)


def install(file: Path, prefix: Path, release: Path, signers: Path | None, progress: Progress) -> list[str]:
    """Complete `release`, where the Python already is, and switch to it. Returns what the user should know."""
    releases = Releases((prefix / "lib/inhouse").resolve())
    command = prefix / "bin/inhouse"
    target = releases.root / "current/env/bin/inhouse"
    if os.path.lexists(command) and not (command.is_symlink() and command.readlink() == target):
        raise Problem(f"{command} exists, and no bundle installed it.", "Remove it, or name another --prefix.")
    with releases.locked():
        verified = verify(file, signers, progress, release)
        _complete(release, progress)
        if before := releases.current:
            _keep_models(before, release)
        release.chmod(0o755)
        os.sync()
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        if not command.is_symlink():
            command.parent.mkdir(exist_ok=True)
            command.symlink_to(target)
        (release / MARK).write_bytes(verified.manifest.encoded())  # From now on the script leaves the folder alone.
        parts.flush(release / MARK)
        releases.switch(release)
        releases.sweep(release, before)
    messages = [f"Installed inhouse {verified.manifest.version} as {command}. {verified.trust}"]
    if before:
        messages += _left_behind(before, verified.manifest)
        messages.append("Sessions, memories and models are kept. To go back, run: inhouse bundle rollback")
    if (release / fleet_policy.FOLDER).exists():
        messages.append(fleet_policy.put_in_place(release / fleet_policy.FOLDER, ORGANISATION))
    return [*messages, *_obstacles(prefix)]


def _complete(release: Path, progress: Progress) -> None:
    if (release / SOURCE).exists():
        programs.require("c++", "cmake", "make", purpose="Building this bundle's llama.cpp")
    environments = {wheels: wheels.parent for wheels in release.glob("engines/*/wheels")}
    for wheels, folder in (environments | {release / "wheels": release / "env"}).items():  # pip's own wheel goes last.
        _environment(folder, wheels, release, progress)
        shutil.rmtree(wheels)
    (release / INSTALLER).unlink()
    if subprocess.run([release / "env/bin/python", "-Im", "inhouse.runtime.bundle.trial"], cwd="/").returncode:
        raise Problem("The new release does not work on this machine.", "Fix what is named above, then try again.")


def _environment(folder: Path, wheels: Path, release: Path, progress: Progress) -> None:
    """Make an environment of the wheels.

    They were resolved where the bundle was made, and this machine's pip settings are ignored.
    """
    venv.create(folder, symlinks=True)
    (pip,) = release.glob("wheels/pip-*.whl")
    options = ["install", "--no-index", "--no-deps", "--no-cache-dir", "--disable-pip-version-check"]
    command: Sequence[str | Path] = [folder / "bin/python", "-I", pip / "pip", *options, *wheels.glob("*.whl")]
    variables = {"PATH": os.defpath, "PIP_CONFIG_FILE": os.devnull, "TMPDIR": str(release)}
    with progress.step(f"Installing the packages of {'inhouse' if folder.parent == release else folder.name}"):
        result = subprocess.run(command, env=variables, capture_output=True, errors="replace")
    if result.returncode:
        raise Problem(f"pip failed: {result.stderr.strip()[-600:]}", "Fix that, then try again.")


def _keep_models(before: Path, release: Path) -> None:
    """Carry the earlier release's models over by hard links, so that both releases have them."""
    for model in before.glob("models/*"):
        own = release / "models" / model.name
        if not own.exists():
            shutil.copytree(model, own, copy_function=os.link)


def _left_behind(before: Path, manifest: Manifest) -> Iterator[str]:
    for folder, option in (("engines", "--engine"), ("mcp", "--mcp"), ("manuals", "it on the shelf")):
        for name in sorted({each.name for each in before.glob(f"{folder}/*/")} - {*manifest.names(folder)}):
            yield f"The release before had {name}, and this one has not. To bring it, make the bundle with {option}."


def _obstacles(prefix: Path) -> Iterator[str]:
    for program in programs.missing([name for name in NEEDED if name != "bwrap" or sys.platform == "linux"]):
        yield f"{program} is missing, so {NEEDED[program]}. Run: {programs.install_command([program])}"
    closed = [folder for folder in (prefix, *prefix.resolve().parents) if not folder.stat().st_mode & 0o001]
    if closed and prefix != Path(os.environ.get("HOME", ""), ".local"):
        yield f"Other users cannot enter {closed[-1]}, so they cannot run it."
    if str(prefix / "bin") not in os.get_exec_path():
        yield f"To have it on your PATH, run: export PATH={shlex.quote(str(prefix / 'bin'))}:$PATH"
    yield "Next, run: inhouse doctor"


def main() -> None:
    file, prefix, release, signers = sys.argv[1:]
    progress = PlainProgress()
    try:
        messages = install(
            Path(file), Path(prefix), Path(release).resolve(), Path(signers) if signers else None, progress
        )
        print(*messages, sep="\n")
    except (Problem, OSError) as error:
        remedy = "" if isinstance(error, Problem) else "\nCheck the disk, its free space and its permissions."
        progress.note(f"{error}{remedy}\nNothing was changed.")
        sys.exit(Problem.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
