"""Restores what release 0.1.0 (commit ead76b5) stored, as a user who upgrades would have it.

That commit made the fixtures, with the scripted engine, below the folder `PLACEHOLDER`. `stored/` has the text files.
`binary.tar.gz` has the checkpoints' objects, a model's weights and a bundle of stand-in files. Never make them again
with later code: add the fixtures of a later release beside them.
"""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")
PLACEHOLDER = "/srv/released"
WORKSPACES = ("finished", "unfinished", "undone", "conversation", "project")


def folder_key(folder):
    """Gives the hash by which the release names a folder's data. It is spelled out here so that it cannot drift."""
    return hashlib.sha256(str(folder).encode()).hexdigest()[:16]


def restore_file(source, root):
    name = str(source.relative_to(STORED))
    for workspace in WORKSPACES:
        name = name.replace(folder_key(f"{PLACEHOLDER}/{workspace}"), folder_key(root / workspace))
    target = root / name
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(source.read_bytes().replace(PLACEHOLDER.encode(), bytes(root)))
    target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def start_time(log):
    return json.loads(log.read_bytes().splitlines()[0])["at"]


@pytest.fixture
def released(inhouse):
    """Gives a function that returns the command, set to run in one of the stored folders."""
    root = inhouse.home.parent.resolve()
    with tarfile.open(STORED.with_name("binary.tar.gz")) as archive:
        archive.extractall(root, filter="data")
    # A checkout keeps no modification times, so the logs are written last and in the order of their sessions.
    logs = sorted(STORED.glob("home/sessions/*.jsonl"), key=start_time)
    for source in STORED.rglob("*"):
        if source.is_file() and source not in logs:
            restore_file(source, root)
    for workspace in WORKSPACES:
        for folder in (root / workspace).glob("**/"):
            folder.chmod(0o755)
    for source in logs:
        restore_file(source, root)

    def command_in(folder):
        inhouse.project = root / folder
        return inhouse

    return command_in
