import os
import shutil
import time

from inhouse.agent.workspace.files import Workspace
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.knowledge import indexing


def test_the_indexes_of_folders_that_are_gone_or_long_unused_are_deleted(tmp_path):
    paths = Paths(tmp_path, tmp_path, tmp_path / "cache")

    def index_of(name):
        (root := tmp_path / name).mkdir(exist_ok=True)
        (root / "a.py").write_text("def total(): pass\n")
        index = indexing.code_search(paths, Workspace(root), None, ["a.py"]).index
        index.refresh()
        return index.folder

    kept, _, unused, used_again = map(index_of, ("kept caf\udce9", "worktree", "unused", "used again"))
    shutil.rmtree(tmp_path / "worktree")
    for folder in (unused, used_again):
        os.utime(folder, (0, time.time() - 100 * 86400))
    index_of("used again")
    assert {path.stem for path in (paths.cache / "code").iterdir()} == {kept.name, used_again.name}
