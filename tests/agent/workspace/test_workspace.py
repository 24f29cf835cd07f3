"""The file tools keep to the sandbox's bounds, wherever links lead."""

import pytest

WRITES = {"write": {"content": "new"}, "edit": {"old": "kept", "new": "new"}}
CALLS = WRITES | {"read": {}, "search": {"pattern": "kept"}}


@pytest.fixture(autouse=True)
def files(root):
    names = ("../secret", "../my project 2/secret", "state/secret", ".git/config", "sub/.git/config", "sub/a.txt")
    files = [root / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("kept")
    links = {"out": "../secret", "up": "..", "dangling": "../new", "loop": "loop", "git": ".git", "in": "sub/a.txt"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    return files


@pytest.mark.parametrize("tool", CALLS)
@pytest.mark.parametrize(
    "path",
    [
        "../secret",
        "{home}/secret",
        "../my project 2/secret",
        "out",
        "up/secret",
        "dangling",
        "absent/../out",
        "loop/../up/secret",
        "state/secret",
    ],
)
def test_nothing_outside_is_reached(use, root, files, tool, path):
    output, failed = use(tool, path=path.format(home=root.parent), **CALLS[tool])
    assert failed
    assert "outside the workspace" in output
    assert {file.read_text() for file in files} == {"kept"}
    assert not (root / "../new").exists()


@pytest.mark.parametrize("tool", WRITES)
@pytest.mark.parametrize("path", [".git/config", "git/config", "sub/.git/config"])
def test_git_s_files_can_only_be_read(use, tool, path):
    output, failed = use(tool, path=path, **WRITES[tool])
    assert failed
    assert "read-only" in output
    assert use("read", path=path) == ("1\tkept", False)


@pytest.mark.parametrize("path", ["in", "{root}/sub/a.txt", "up/my project/sub/a.txt"])
def test_any_way_to_a_file_inside_works_and_a_link_stays_a_link(use, root, path):
    use("edit", path=path.format(root=root), old="kept", new="new")
    assert (root / "sub/a.txt").read_text() == "new"
    assert (root / "in").is_symlink()


def test_a_search_of_everything_follows_no_link_out(use):
    assert use("search", pattern="kept") == ("sub/a.txt:1:kept\n1 line matches.", False)
