"""Folders and repositories for the tests of undo."""

import os
import subprocess

TRAPS = """
printf '#!/bin/sh\\necho "$0" >> "%s"; cat\\n' "$SPRUNG" > "$TRAP"; chmod +x "$TRAP"
for hook in pre-commit prepare-commit-msg commit-msg post-commit post-checkout post-index-change reference-transaction
do cp "$TRAP" .git/hooks/$hook; done
for key in core.fsmonitor gpg.program diff.external filter.trap.clean filter.trap.smudge filter.other.process
do git config $key "$TRAP"; done
git config filter.trap.required true; git config commit.gpgSign true; git config core.autocrlf true
cp .git/config "$HOME/.gitconfig"
"""


def tree(root):
    """Return the mode and the content of everything below `root`."""

    def content(path):
        if path.is_symlink():
            return os.readlink(path)  # noqa: PTH115
        return path.read_bytes() if path.is_file() else False

    return {path: (path.lstat().st_mode, content(path)) for path in root.rglob("*")}


def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *arguments], cwd=folder, env=environment, check=True, stdout=-1).stdout.decode()


def commit_all(folder):
    git(folder, "init", "-qb", "main")
    git(folder, "config", "user.name", "Ann")
    git(folder, "config", "user.email", "ann@example.com")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start", "--allow-empty")


def set_traps(repository, home):
    """Have every hook, filter and helper of git's write to the file that is returned, and convert line endings."""
    variables = {"PATH": os.environ["PATH"], "HOME": home, "TRAP": home / "trap", "SPRUNG": home / "sprung"}
    subprocess.run(["bash", "-ec", TRAPS], cwd=repository, env=variables, check=True)
    return home / "sprung"


def lay(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
