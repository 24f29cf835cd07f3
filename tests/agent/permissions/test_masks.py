import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.secrets.masks import MASK, Masks
from inhouse.agent.workspace import disk
from inhouse.agent.workspace.files import ToolError, Workspace

SECRET = "Zq8" + "x7Lw" * 9
LINES = [
    f"token is ghp_{SECRET}.",
    f"url = postgres://app:{SECRET}@db/app",
    f"Authorization: Bearer {SECRET}",
    f'{{"api_key": "{SECRET}"}}',
    f"DB_PASSWORD={SECRET}\r",
    f"  aws_secret_access_key: {SECRET}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----",
]
CODE = [
    "password = get_password_from_vault2()",
    'token = os.environ["GITHUB_TOKEN_V2"]',
    "url = f'postgres://{user}:{password}@localhost:5432/db'",
    "max_tokens = 100000000000000",
    "task-management-dashboard-component-v2",
    "secret = settings.secret_key_v2_name",
]


@pytest.mark.parametrize("line", LINES)
def test_a_secret_is_masked_by_its_shape(line):
    masked = Masks().masked(line)
    assert SECRET[-12:] not in masked
    assert (len(MASK.findall(masked)), masked.count("\n")) == (1, line.count("\n"))


@pytest.mark.parametrize("line", CODE)
def test_code_is_left_alone(line):
    assert Masks().masked(line) == line


def test_known_values_are_masked_in_any_setting():
    masks = Masks()
    masks.learn_variables({"MY_TOKEN": "correct horse", "EDITOR": "emacs-nox-29", "SSH_KEY": "/home/me/key"})
    masks.learn_file("export DB_PASS='Tr0ub4dor'\r\nDB_USER=postgres\nDB_PASSWORD=postgres\nHOST=example.org")
    shown = masks.masked("correct horse, emacs-nox-29, /home/me/key, xTr0ub4dorx, postgres, example.org")
    assert MASK.sub("*", shown) == "*, emacs-nox-29, /home/me/key, x*x, postgres, example.org"


@given(st.lists(st.sampled_from([*LINES, *CODE, "\n", " ", "[secret:00000000]", "[secret:1"]) | st.text()).map("".join))
def test_masking_can_be_taken_back(text):
    masks = Masks()
    assert masks.unmasked(masks.masked(text), text) == text


def test_a_file_with_a_masked_secret_written_back_whole_keeps_the_real_one(root):
    (root / "config").write_text(before := "\n".join(LINES))
    workspace = Workspace(root)
    shown = workspace.read("config")
    assert SECRET not in shown
    workspace.write("config", f"# New\n{shown}")
    assert (root / "config").read_bytes().decode() == f"# New\n{before}"


def test_a_mask_is_written_nowhere_else_and_never_in_part(root, use):
    (root / "config").write_text(LINES[0])
    workspace = Workspace(root)
    shown = workspace.read("config")
    for path, text in [("other", shown), ("config", shown[:-4]), ("config", Masks().masked(LINES[0]))]:
        with pytest.raises(ToolError, match="hides a secret"):
            workspace.write(path, text)
    assert use("bash", command=f"echo '{shown}' > config")[1]
    assert [file.read_text() for file in root.iterdir()] == [LINES[0]]


def test_a_search_shows_no_line_of_a_key_within_another_file(root, use):
    (root / "deploy.yml").write_text(LINES[-1].replace(SECRET, SECRET * 2))
    assert MASK.sub("*", use("search", pattern="x7Lw")[0]) == "deploy.yml:2:*\n1 line matches."


def test_a_write_keeps_hard_links_within_the_workspace_and_spares_those_from_outside(root):
    for name, other in [("a", root / "b"), ("cached", root.parent / "cache")]:
        (root / name).write_text("the old text")
        other.hardlink_to(root / name)
        Workspace(root).write(name, "new")
    assert [(root / name).read_text() for name in ("a", "b", "cached", "../cache")] == ["new"] * 3 + ["the old text"]
    assert sorted(file.name for file in root.iterdir()) == ["a", "b", "cached"]


def test_a_failed_write_leaves_the_file_as_it_was(root, monkeypatch):
    (root / "a").write_text("old")
    (root / "b").hardlink_to(root / "a")
    monkeypatch.setattr(disk, "_fill", lambda descriptor, data: os.write(descriptor, data[:1]) and os.write(-1, data))
    with pytest.raises(OSError, match="Bad file"):
        Workspace(root).write("a", "new")
    assert [file.read_text() for file in root.iterdir()] == ["old", "old"]


def test_a_link_that_is_put_in_the_way_after_the_check_is_not_followed(root):
    (root.parent / "secret").write_text("kept")
    (root / "folder").symlink_to(root.parent)
    with pytest.raises(NotADirectoryError):
        disk.read_file(root / "folder/secret", 100)
    with pytest.raises(NotADirectoryError):
        disk.replace_file(root / "folder/secret", b"new", resolved=True)


@pytest.mark.parametrize(
    ("tool", "arguments"), [("write", {"content": "caf?\nb = 2\n"}), ("edit", {"old": "b = 1", "new": "b = 'é'"})]
)
def test_a_file_in_another_encoding_is_never_garbled(root, use, tool, arguments):
    (root / "old").write_bytes(b"caf\xe9\nb = 1\n")
    assert "would garble" in use(tool, path="old", **arguments)[0]
    assert (root / "old").read_bytes() == b"caf\xe9\nb = 1\n"


def test_utf_16_is_named(root, use):
    (root / "wide").write_text("text", encoding="utf-16")
    assert "UTF-16" in use("read", path="wide")[0]


def test_a_secret_stays_masked_where_the_model_has_moved_it():
    masks, original = Masks(), "url: postgres://bob:s3cr3tpw@db/x"
    moved = f"word: {MASK.search(masks.masked(original))[0]}"
    assert masks.unmasked(moved, original) == "word: s3cr3tpw"
    assert masks.masked("word: s3cr3tpw") == moved
