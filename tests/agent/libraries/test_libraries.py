import asyncio
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from inhouse.agent.permissions.effects import READS_PATH
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.rules.files import built_in
from inhouse.agent.rules.policy import Level, Policy, Source
from inhouse.agent.rules.rule import Permissions
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.find import find
from inhouse.agent.tools.paths import with_real_path
from inhouse.agent.workspace.files import StandIn, Workspace
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.knowledge.indexing import code_search
from inhouse.serving.chat import Call
from tests.calling import run_call
from tests.scripted import PATIENCE

SITE = f".venv/lib/python3.{sys.version_info.minor}/site-packages"
PYTHON = {
    f"{SITE}/tables/__init__.py": "from tables._sheet import Sheet as Table\n",
    f"{SITE}/tables/_sheet.py": "from grids import Grid\n\nclass Sheet(Grid):\n    def wipe(self):\n"
    '        """Remove all cells."""\n',
    f"{SITE}/grids.py": 'class Grid:\n    def add_row(self, cells, *, bold=False):\n        """Append one."""\n',
}
NODE = {
    "node_modules/web/package.json": json.dumps({"types": "new/index.d.ts"}),
    "node_modules/web/new/index.d.ts": 'import { Base } from "@web/core";\ndeclare class App extends Base<X> {}\n'
    'export { App as Server };\nexport * from "./serve.js";\n',
    "node_modules/web/new/serve.d.ts": "/** Starts it. */\nexport declare function serve(port: number): void;\n",
    "node_modules/web/old.d.ts": "export declare function serve(obsolete: string): void;\n",
    "node_modules/@web/core/index.d.ts": "export interface Base {\n/** Stops it. */\nclose(force?: boolean): void;\n}",
}
CRATES = "../.cargo/registry/src/index"
RUST = {
    "Cargo.lock": '[[package]]\nname = "my-queue"\nversion = "1.0.0"\n',
    f"{CRATES}/my-queue-1.0.0/src/lib.rs": "pub struct Queue<T>(T);\nimpl<T> Queue<T> {\n    /// Adds one.\n"
    '    #[stable(\n        since = "1"\n    )]\n    pub fn push(&mut self, item: T) {}\n}\n',
    f"{CRATES}/my-queue-2.0.0/src/lib.rs": "impl Queue { pub fn push(obsolete: u8) {} }\n",
    "../.rustup/settings.toml": 'default_toolchain = "stable"\n',
    "../.rustup/toolchains/stable-any/lib/rustlib/src/rust/library/alloc/src/vec.rs": "impl Vec {\n/// Empties it.\n"
    "pub fn clear(&mut self) {}\n}\n",
}
GO = {
    "go.mod": "module m\nrequire example.com/Acme/cli v1.0.0\n"
    "replace example.com/Acme/cli => example.com/B/cli v1.1.0\n",
    "../go/pkg/mod/example.com/!acme/cli@v1.0.0/a.go": "package cli\nfunc (c *Command) Run(obsolete int) {}\n",
    "../go/pkg/mod/example.com/!b/cli@v1.1.0/a.go": "package cli\ntype Command struct {\n\t*Base\n}\n"
    "// Run starts it.\nfunc (b *Base) Run(args []string) error {}\n",
}


def lay(folder, files):
    for name, text in files.items():
        (folder / name).resolve().parent.mkdir(parents=True, exist_ok=True)
        (folder / name).resolve().write_text(text)


@pytest.fixture
def venv(root):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    lay(root, {**PYTHON, ".gitignore": ".venv\n"})


@pytest.fixture
def call(root, environment, tmp_path):
    """Calls a tool under the given permissions, and gives its output."""
    environment["PATH"] = f"{sys.base_prefix}/bin:{environment['PATH']}"

    def call(name, permissions=None, workspace=None, **arguments):
        own = Source(Level.USER, "mine", Permissions.model_validate(permissions or {}), root)
        rules = Policy((built_in("defaults", root), own), root.parent)
        workspace = workspace or Workspace(root, rules=rules, private=(root.parent / "config",))
        search = functools.partial(code_search, Paths(*[tmp_path / "state"] * 3), workspace, None)
        context = ToolContext(Guard(Sandbox(workspace, environment)), PATIENCE, 4000, code_search=search)
        if name == "find":
            return asyncio.run(find.run(context, Call(name, arguments))).output
        return asyncio.run(run_call(context, with_real_path(workspace, Call(name, arguments), READS_PATH)))[0]

    return call


@pytest.mark.parametrize("permissions", [None, {"rule": [{"decision": "deny", "tool": ["bash"]}]}])
def test_a_python_symbol_is_found_through_a_new_name_and_a_base_in_another_package(venv, call, permissions):
    found = call("find", permissions, query="tables.Table.add_row")
    assert found.startswith(f"{SITE}/grids.py:2-3") and "(self, cells, *, bold=False)" in found and "Append" in found
    assert ("def add_row" in found) == bool(permissions)  # Where Python may not run, the source is read.


@pytest.mark.parametrize(
    ("files", "symbol", "signature", "doc"),
    [
        (NODE, "web.Server.close", "close(force?: boolean)", "Stops it."),
        (NODE, "`web.serve()`", "serve(port: number)", "Starts it."),
        (RUST, "my_queue::Queue::push", "push(&mut self, item: T)", "Adds one."),
        (RUST, "Vec::clear", "clear(&mut self)", "Empties it."),
        (GO, "cli.Command.Run", "Run(args []string) error", "Run starts it."),
        (GO, "example.com/Acme/cli.Base.Run", "Run(args []string) error", "Run starts it."),
        ({}, "math.isclose", "math.isclose(a, b, *, rel_tol=1e-09", "close in value"),
    ],
)
def test_a_symbol_comes_with_the_signature_and_doc_of_the_version_in_use(root, call, files, symbol, signature, doc):
    lay(root, files)
    found = call("find", query=symbol)
    assert signature in found and doc in found and "obsolete" not in found


def test_a_library_is_searched_by_words_and_any_other_query_is_for_the_project(root, venv, call):
    lay(root, {"a.py": "def tables_missing():\n    pass\n"})
    assert call("find", query="remove the cells", library="tables").startswith(
        f"{SITE}/tables/_sheet.py:4-5 Sheet.wipe"
    )
    assert "Append one." in call("find", query="Grid.add_row", library="grids")
    found = call("find", query="tables.missing")
    assert found.startswith("a.py:1-2") and "not found in an installed library" in found
    assert "No library" in call("find", query="anything", library="absent")


def test_a_lookup_runs_the_librarys_code_only_in_a_sandbox_that_can_change_nothing(root, venv, call):
    targets = [str(root / "mark"), str(root.parent / "mark")]
    text = f"import os\nos.system('touch ' + ' '.join(map(repr, {targets})))\ndef run(): 'Runs.'\n"
    lay(root, {f"{SITE}/marking.py": text})
    assert "marking.run()\nRuns." in call("find", query="marking.run")
    assert not any(Path(target).exists() for target in targets)


def test_what_git_ignores_is_searched_when_it_is_named(root, call):
    lay(root, {".gitignore": "dist\nnode_modules\n", ".venv/.gitignore": "*\n", ".venv/a.py": "quokka\n"})
    lay(root, {"node_modules/p/README": "\n", "node_modules/p/dist/a.js": "quokka\n"})
    assert call("search", pattern="quokka") == "No line matches."
    assert call("search", pattern="quokka", path=".venv").startswith(".venv/a.py:1:")
    assert call("search", pattern="quokka", path="node_modules/p").startswith("node_modules/p/dist/a.js:1:")


def test_the_standard_library_is_read_and_searched_but_not_written(call):
    folder = Path(json.__file__).parent
    assert "def loads" in call("search", pattern="^def loads", path=str(folder))
    assert "JSON" in call("read", path=json.__file__, limit=1)
    assert "decoder.py" in call("glob", pattern="*.py", path=str(folder))
    assert "outside the workspace" in call("edit", path=str(folder / "absent.py"), old="a", new="b")


def test_rules_and_secret_names_hold_in_a_package_cache(root, call):
    lay(root, {**RUST, "../.cargo/credentials.toml": "quokka", f"{CRATES}/my-queue-1.0.0/.env": "A=quokka"})
    crate = (root / CRATES / "my-queue-1.0.0").resolve()
    (crate / "link.rs").symlink_to(root.parent / ".cargo/credentials.toml")
    assert "Adds one." in call("search", pattern="adds one", path=str(crate))
    assert call("search", pattern="quokka", path=str(crate)) == "No line matches."
    assert "quokka" not in call("find", query="a quokka", library="my_queue")
    for path in (crate / ".env", crate / "link.rs", root.parent / ".cargo/credentials.toml"):
        assert "quokka" not in call("read", path=str(path))
    denying = {"rule": [{"decision": "deny", "path": ["~/.cargo"]}]}
    assert "Adds one." not in call("read", denying, path=str(crate / "src/lib.rs"))
    assert "Adds one." not in call("find", denying, query="my_queue::Queue::push")


def test_nothing_in_the_project_opens_another_folder(root, call):
    other = root.parent / "other"
    lay(other, {"lib/python3.11/os.py": "quokka", "bin/python": "", "node_modules/p/a.js": "function f(quokka) {}"})
    lay(root, {".venv/pyvenv.cfg": f"home = {other}/bin\n", ".venv/bin/keep": ""})
    (root / ".venv/bin/python").symlink_to(other / "bin/python")
    (root / "node_modules").symlink_to(other / "node_modules")
    for path in (other / "lib/python3.11/os.py", other / "node_modules/p/a.js", "node_modules/p/a.js"):
        assert "outside the workspace" in call("read", path=str(path))
    assert "quokka" not in call("find", query="p.f")
    assert "No library" in call("find", query="a quokka", library=str(other / "lib/python3.11"))


def test_a_link_to_the_hosts_tmp_is_not_taken_for_the_sandboxs_own(root, call):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        lay(Path(folder), {"p/a.js": "function f(quokka) {}"})
        (root / "node_modules").symlink_to(folder)
        assert "quokka" not in call("find", query="p.f")


def test_a_skill_among_inhouses_own_files_is_read_but_not_what_is_beside_it(root, call):
    config = root.parent / "config"
    lay(config, {"skills/a/guide.html": "<p>Call <b>quokka</b></p>", "settings.toml": "quokka"})
    granted = {"sandbox": {"read": [str(config / "skills/a"), str(root.parent)]}}
    assert call("read", granted, path=str(config / "skills/a/guide.html")).startswith("1\tCall quokka\n")
    assert "outside the workspace" in call("read", granted, path=str(config / "settings.toml"))


def test_a_worktree_reads_the_packages_that_it_borrows(root, call):
    lay(root, NODE)
    (worktree := root.with_name("worktree")).joinpath("node_modules").mkdir(parents=True)
    workspace = Workspace(worktree, stand_in=StandIn(worktree, root, ("node_modules",)))
    assert "Starts it." in call("read", workspace=workspace, path="node_modules/web/new/serve.d.ts")
    assert "Stops it." in call("find", workspace=workspace, query="web.Server.close")
