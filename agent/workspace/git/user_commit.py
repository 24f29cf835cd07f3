"""Committing as the user's own git commit does, with their hooks, filters, identity and signing.

These run programs of the repository's choosing, outside the sandbox. So nothing here is called before the user agrees.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from inhouse.agent.text.clipping import clip
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.git.command import Git
from inhouse.agent.workspace.git.commit import stage
from inhouse.agent.workspace.git.partial_commit import PartialCommit, merged
from inhouse.agent.workspace.git.repository import files_of, head_of, index_of
from inhouse.hardware.errors import Problem

HOOK_SECONDS = 600
"""How long hooks and signing may take where there is no terminal to stop them at."""
OUTPUT_CHARACTERS = 4000
OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def as_user(git: Git) -> Git:
    """Return a git with the user's variables and all their settings. It is still not looked for in the workspace."""
    environment = {name: value for name, value in os.environ.items() if name not in OTHER_REPOSITORY}
    return replace(git, environment=environment | {"PATH": git.environment["PATH"]})


def commit_as_user(git: Git, store: Store, partial: PartialCommit, message: str, *, at_terminal: bool) -> list[str]:
    """Commit from an index of its own, then update the user's. Return the files that a hook changed in the commit."""
    parent = head_of(git)
    index = git.folder / git.text("rev-parse", "--git-path", "index")
    if (lock := Path(f"{index}.lock")).exists():
        raise Problem("Nothing was committed: another git is at work.", f"Wait for it. If there is none, remove {lock}")
    with tempfile.TemporaryDirectory() as scratch:
        own_index = f"{scratch}/index"
        if index.exists():  # The copy knows which files are unchanged, and which a sparse checkout leaves out.
            shutil.copy2(index, own_index)
        aside = git.using(GIT_INDEX_FILE=own_index)
        aside("read-tree", *(["--reset", parent] if parent else ["--empty"]))
        stage(aside, partial.committed)
        Path(scratch, "message").write_text(message, encoding="utf-8", errors="replace")
        failure = "It was interrupted."
        try:
            failure = _run(as_user(git).using(GIT_INDEX_FILE=own_index), f"{scratch}/message", at_terminal=at_terminal)
        finally:  # After Ctrl-C in a post-commit hook, the commit is there.
            is_made = not failure or (head_of(git) != parent and _first_parent(git) == parent)
            by_hooks = _update_index(git, store, partial, parent) if is_made else []
    if not is_made:
        remedy = "Fix that, and try again."
        if not at_terminal:
            remedy += " To type a passphrase, unlock the key in its agent first, or use /commit in a terminal."
        raise Problem(f"Nothing was committed: {failure}", remedy)
    return by_hooks


def _run(git: Git, message_file: str, *, at_terminal: bool) -> str:
    """Run git commit, and return why it failed, or nothing."""
    program = shutil.which("git", path=git.environment["PATH"]) or "git"
    command = [program, "commit", "--quiet", "--file", message_file]
    environment = {**git.environment, "PATH": os.environ.get("PATH", os.defpath)}  # Hooks need the project's tools.
    if at_terminal:
        status = subprocess.run(command, cwd=git.folder, env=environment).returncode
        return f"git commit ended with status {status}." if status else ""
    environment.pop("GPG_TTY", None)  # A passphrase would be asked for on a terminal that nobody watches.
    with tempfile.TemporaryFile() as output:  # A pipe would stay open for as long as anything that a hook starts.
        process = subprocess.Popen(
            command,
            cwd=git.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            if not process.wait(HOOK_SECONDS):
                return ""
            failure = f"git commit ended with status {process.returncode}."
        except subprocess.TimeoutExpired:
            failure = f"git commit was stopped after {HOOK_SECONDS} seconds."
        finally:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.wait()
        output.seek(0)
        return f"{failure}\n{clip(output.read().decode(errors='replace').strip(), OUTPUT_CHARACTERS)}".strip()


def _first_parent(git: Git) -> str:
    return git.text("rev-parse", "--quiet", "--verify", "HEAD^", fine=(0, 1))


def _update_index(git: Git, store: Store, partial: PartialCommit, parent: str) -> list[str]:
    """Have the index follow the new commit, and keep what the user has staged. Return the files that hooks changed."""
    meant = {**files_of(git, parent), **partial.committed}
    made = files_of(git, "HEAD")
    index = {**index_of(git), **partial.staged}
    entries = dict(partial.staged)
    by_hooks = sorted(name for name in meant.keys() | made.keys() if meant.get(name) != made.get(name))
    for name in by_hooks:
        staged, before, after = index.get(name), meant.get(name), made.get(name)
        if staged == before:
            entries[name] = after
        elif staged and before and after and (blob := merged(git, store, staged.blob, before.blob, after.blob)):
            entries[name] = replace(staged, blob=blob)
    stage(git, entries)
    return by_hooks
