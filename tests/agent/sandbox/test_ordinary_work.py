"""uv and npm in a monorepo, with their caches under home. The packages are made here, and nothing is fetched."""

import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from inhouse.agent.workspace.files import StandIn
from inhouse.agent.workspace.git import repository, worktree
from inhouse.hardware import bubblewrap
from tests.trees import tree

pytestmark = pytest.mark.parametrize("tier", ["bubblewrap", "landlock"], indirect=True)
COMMIT = "git init -q; git add .; git -c user.name=A -c user.email=a@b commit -qm A"


@pytest.fixture
def served(tmp_path):
    """A folder, and the address at which the test serves it."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def set_up(root, environment):
    def set_up(program, files, line):
        environment["PATH"] += f":{Path(sys.executable).parent}"
        if not shutil.which(program, path=environment["PATH"]):
            pytest.skip(f"{program} is not installed.")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text if isinstance(text, str) else json.dumps(text))
        subprocess.run(["bash", "-ec", f"{line}; {COMMIT}"], cwd=root, env=environment, check=True)

    return set_up


def in_a_worktree(fenced, root, folder):
    top = root.parent.parent / "worktree"
    made = worktree.add(repository.find(root / folder, commits=False), root / folder, top, "branch")
    return fenced(folder=top / folder, stand_in=StandIn(top, root, made.lent))


def test_uv_run_pytest(fenced, root, served, set_up, tier, monkeypatch):
    folder, address = served
    with zipfile.ZipFile(folder / (wheel := "dep-1-py3-none-any.whl"), "w") as archive:
        archive.writestr("dep.py", "ONE = 1\n")
        archive.writestr("dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n")
        archive.writestr("dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("dep-1.dist-info/RECORD", "")
    files = {
        ".gitignore": ".venv\n",
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["app"]\n',
        "app/pyproject.toml": f'[project]\nname = "app"\nversion = "1"\ndependencies = ["dep @ {address}/{wheel}"]\n',
        "app/src/shop.py": "PRICE = 1\n",
        "app/test_shop.py": "import dep, shop\ndef test(): assert shop.PRICE == dep.ONE + 1\n",
    }
    set_up("uv", files, f"uv sync -q --all-packages --python {sys.executable}")
    # As an editable install does it. pytest is this one, so that nothing has to be fetched.
    lent = next(root.glob(".venv/lib/*/site-packages"))
    (lent / "app.pth").write_text(f"{root}/app/src\n{Path(pytest.__file__).parents[1]}\n")
    (script := root / ".venv/bin/pytest").write_text(f"#!/bin/sh\nexec '{root}/.venv/bin/python' -m pytest \"$@\"\n")
    script.chmod(0o755)
    before = tree(root.parent / ".cache")
    line = "sed -i s/1/2/ src/shop.py; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 uv run pytest -q"
    for sandbox in (in_a_worktree(fenced, root, "app"), fenced(folder=root / "app")):
        assert "1 passed" in (result := sandbox.sh(line)).output, result.output
    for has in (bubblewrap.has, lambda _: False)[: 1 + (tier == "bubblewrap")]:  # The second is an old bubblewrap.
        monkeypatch.setattr(bubblewrap, "has", has)
        shutil.rmtree(root / ".venv")
        result = fenced().sh(f"uv run --package app --python {sys.executable} python -c 'import dep; print(dep.ONE)'")
        assert result.output.endswith("\n1\n"), result.output
    assert tree(root.parent / ".cache") == before


def test_npm_test(fenced, root, served, set_up, environment):
    folder, address = served
    (folder / "package").mkdir()
    (folder / "package/package.json").write_text('{"name": "dep", "version": "1.0.0"}')
    (folder / "package/index.js").write_text("module.exports = 1")
    with tarfile.open(folder / "dep.tgz", "w:gz") as archive:
        archive.add(folder / "package", "package")
    app = {"name": "app", "scripts": {"test": "node test.js"}, "dependencies": {"dep": f"{address}/dep.tgz"}}
    listen = "const n = require('net'), s = n.createServer(c => c.end()).listen(0, () => n.connect(s.address().port)"
    report = "console.log('sum', require('app') + require('dep'))"
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": {"workspaces": ["app"]},
        "app/package.json": app,
        "app/index.js": "module.exports = 1",
        "app/test.js": f"{listen}.on('close', () => s.close(() => {report})))",
    }
    environment["PATH"] = os.environ["PATH"]
    set_up("npm", files, "npm install --silent --no-audit --no-fund --no-update-notifier")
    before = tree(root.parent / ".npm")
    for sandbox in (in_a_worktree(fenced, root, "app"), fenced(folder=root / "app")):
        assert "sum 3" in (result := sandbox.sh("sed -i s/1/2/ index.js; npm test")).output, result.output
    result = fenced().sh("rm -r node_modules; npm ci --no-audit && cat node_modules/dep/index.js")
    assert result.output.endswith("module.exports = 1"), result.output
    assert tree(root.parent / ".npm") == before


def test_forced_colours_do_not_reach_the_model(acting):
    assert acting().bash(r"printf '\033[32m\033[1m8 passed\033[0m\033[K'").output == "8 passed"
