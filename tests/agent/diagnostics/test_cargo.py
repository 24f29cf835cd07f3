"""Cargo as a linter, which must not write the project's lock file."""

import shutil
import subprocess

import pytest

from inhouse.agent.diagnostics.linters import LINTERS
from tests.trees import lay, tree

VENDORED = {
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n[source.own]\ndirectory = "vendor"\n',
    "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\n[dependencies]\npart = "2"\n',
    "src/lib.rs": 'pub const A: u8 = "";\n',
    "vendor/part/.cargo-checksum.json": '{"files": {}}',
    "vendor/part/Cargo.toml": '[package]\nname = "part"\nversion = "2.0.0"\n',
    "vendor/part/src/lib.rs": "",
}


@pytest.mark.skipif(not shutil.which("cargo"), reason="Cargo is not installed.")
@pytest.mark.parametrize("lock", [{}, {"Cargo.lock": "version = 3\n"}], ids=["missing", "outdated"])
def test_a_vendored_project_is_checked_without_a_current_lock_file(root, tmp_path, lock):
    lay(root, VENDORED | lock)
    before = tree(root)
    linter = LINTERS["cargo check"]
    line = f"export CARGO_NET_OFFLINE=true; cache=$1; {linter.command}"
    result = subprocess.run(["bash", "-c", line, "bash", tmp_path / "cache"], cwd=root, capture_output=True, text=True)
    assert {found.path for found in linter.read(result.stderr)} == {"src/lib.rs"}, result.stderr
    assert tree(root) == before
