import asyncio
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import pytest

from inhouse.agent.rules.files import built_in
from inhouse.agent.rules.policy import Level, Policy, Source
from inhouse.agent.rules.rule import Permissions
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.tiers import confine, container
from inhouse.agent.workspace.files import Workspace
from tests.agent.sandbox.acting import CAPS, Acting
from tests.scripted import PATIENCE

IMAGE = "localhost/inhouse-test"
PYTHONS = sorted({sys.prefix, sys.base_prefix})


@pytest.fixture(scope="session")
def podman():
    """Variables for a Podman of the tests' own. Its image is all but empty, and is lent the host's /usr."""
    if not shutil.which("podman"):
        pytest.skip("Podman is not installed.")
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as name:  # Podman wants a short path.
        folder = Path(name)
        runtime = 'runtime = "runc"' * bool(shutil.which("runc"))
        (folder / "main").write_text(f"[engine]\n{runtime}\n")
        (folder / "store").write_text(f'[storage]\ndriver = "vfs"\nrunroot = "{folder}/r"\ngraphroot = "{folder}/g"\n')
        variables = {"CONTAINERS_CONF": f"{folder}/main", "CONTAINERS_STORAGE_CONF": f"{folder}/store"}
        with tarfile.open(folder / "image.tar", "w") as image:
            image.add("/tmp", recursive=False)
            for link in filter(Path.is_symlink, Path("/").iterdir()):
                image.add(link)
        trial = [
            "run",
            "--rm",
            "--network=none",
            "--memory=64m",
            *container.ulimits(),
            "-v/usr:/usr:ro",
            IMAGE,
            "/bin/true",
        ]
        for arguments in (["import", f"{folder}/image.tar", IMAGE], trial):
            done = subprocess.run(["podman", *arguments], env=os.environ | variables, capture_output=True, text=True)
            if done.returncode:
                pytest.skip(f"Podman does not start here: {done.stderr.strip()[-200:]}")
        yield variables


@pytest.fixture(params=["bubblewrap", "landlock", "podman"])
def tier(request):
    if request.param == "landlock" and confine.version() < 3:
        pytest.skip("This kernel has no Landlock.")
    return request.param


@pytest.fixture
def variables(tier, request, monkeypatch):
    found = request.getfixturevalue("podman") if tier == "podman" else {}
    for name, value in found.items():
        monkeypatch.setenv(name, value)
    return found


@pytest.fixture
def table(tier):
    """The text of a [sandbox] table for the tier, with this Python in view."""

    def table(read=(), **keys):
        keys |= {"tier": tier, "read": [*PYTHONS, *map(str, read)]}
        keys |= {"image": IMAGE, "read": ["/usr", *keys["read"]]} if tier == "podman" else {}
        return "[sandbox]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    return table


@pytest.fixture
def fenced(root, environment, table, variables):
    """Makes a sandbox of the tier. Its `sh` runs a line of bash, in which $PY is this Python."""
    made = []

    def fenced(rules="", folder=root, stand_in=None, **keys):
        own = Source(Level.USER, "the test's", Permissions.model_validate(tomllib.loads(rules + table(**keys))), root)
        workspace = Workspace(folder, stand_in=stand_in, rules=Policy((built_in("defaults", root), own), root.parent))
        made.append(sandbox := Sandbox(workspace, environment | variables))
        sandbox.line = lambda line: ["bash", "-c", f"PY='{sys.executable} -IS'; {line}"]
        sandbox.sh = lambda line, seconds=PATIENCE: asyncio.run(sandbox.run(sandbox.line(line), seconds, 4000))
        return sandbox

    yield fenced
    for sandbox in made:
        sandbox.close()


@pytest.fixture
def acting(fenced, tmp_path):
    """Starts a session on the files as they are. Keywords that `Acting` does not take are the sandbox's settings."""

    def acting(rules="", answer="absent", yes=True, caps=CAPS, **settings):
        return Acting(fenced(rules, **settings), tmp_path, answer=answer, yes=yes, caps=caps)

    return acting
