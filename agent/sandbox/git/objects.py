"""Bringing the objects that commands have made into the real repository, each under the id that its content has."""

import hashlib
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from inhouse.agent.workspace.git.state import GitState
from inhouse.agent.workspace.git.untrusted import UntrustedFolder
from inhouse.hardware.errors import Problem

OBJECT_FILE = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(pack|idx))")
LFS_FILE = re.compile(r"lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64}")
CHUNK_BYTES = 2**20


class ObjectTransfer:
    def __init__(self, private: UntrustedFolder, real: GitState, scratch: Path) -> None:
        self._private = private
        self._real = real
        self._scratch = scratch
        self._sent = set[str]()

    def send_new(self) -> None:
        """Send the objects that have not been sent yet. If any is malformed, they are all discarded."""
        found = {*self._private.files("objects"), *self._private.files("lfs/objects")} - self._sent
        try:
            if names := list(filter(OBJECT_FILE.fullmatch, found)):
                self._send_objects(names)
            for name in filter(LFS_FILE.fullmatch, found):
                self._send_lfs_file(name)
        except Problem as problem:
            for name in found:
                self._private.remove(name)
            raise Problem("It made objects that are malformed or incomplete.", "See git fsck.") from problem
        self._sent |= found

    def _send_objects(self, names: Iterable[str]) -> None:
        """Pack the objects, and unpack them strictly, which hashes each one anew and follows its links.

        git reads a copy of the files, since the command's own folder could lead it to any other repository.
        """
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            quarantine = UntrustedFolder(Path(folder))
            for name in names:
                self._private.copy(name, quarantine, name)
            git = self._real.git.using(GIT_OBJECT_DIRECTORY=f"{folder}/objects")
            objects = git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
            digest = git.text("pack-objects", "-q", "--window=0", "--compression=0", f"{folder}/new", given=objects)
            with Path(folder, f"new-{digest}.pack").open("rb") as pack:
                self._real.git("unpack-objects", "-q", "--strict", given=pack)

    def _send_lfs_file(self, name: str) -> None:
        if (self._real.common / name).exists():
            return
        digest = hashlib.sha256()
        with self._private.reading(name) as source, UntrustedFolder(self._real.common).writing(name) as target:
            while chunk := source.read(CHUNK_BYTES):
                digest.update(chunk)
                target.write(chunk)
            if digest.hexdigest() != Path(name).name:
                raise Problem(f"{name} does not have the content that its name stands for.", "Add the file again.")
