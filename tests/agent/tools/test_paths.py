"""A path that is nearly a real one leads to the real one, and makes no twin."""

import pytest


@pytest.mark.parametrize(
    ("real", "written"),
    [
        ("docs/第3章.md", "docs/第 3 章.md"),
        ("cafe\u0301/menu.md", "caf\u00e9/menu.md"),
        ("Shot 9\u202fAM.txt", "Shot 9 AM.txt"),
        ("Ada\u2019s.txt", "Ada's.txt"),
        ("a.txt", " a .txt "),
    ],
)
def test_a_path_with_other_spaces_or_accents_means_the_real_file(use, root, real, written):
    (root / real).parent.mkdir(exist_ok=True)
    (root / real).write_text("old\n")
    assert use("read", path=written) == ("1\told", False)
    assert use("write", path=written, content="new\n") == (f"Replaced {real}.", False)
    assert [file.read_text() for file in root.rglob("*") if file.is_file()] == ["new\n"]


def test_a_new_file_goes_into_the_real_folder(use, root):
    (root / "第3章").mkdir()
    assert use("write", path="第 3 章/a.md", content="a") == ("Created 第3章/a.md.", False)


def test_a_name_without_its_spaces_is_read_but_neither_replaced_nor_made(use, root):
    (root / "my notes.txt").write_text("old\n")
    assert use("read", path="mynotes.txt") == ("1\told", False)
    output, failed = use("write", path="mynotes.txt", content="new\n")
    assert failed and "only by spaces from my notes.txt" in output
    assert [file.read_text() for file in root.iterdir()] == ["old\n"]


def test_the_rules_judge_the_real_path(use, root):
    (root / ".env").write_text("A=1\n")
    assert use("read", path=". env")[0].startswith("Denied: read .env")


def test_an_absolute_path_in_the_workspace_works(use, root):
    assert use("write", path=f"{root}/a.txt", content="a") == ("Created a.txt.", False)


@pytest.mark.parametrize("missed", ["cart.py", "src/cart.js", "src/shop/carts.py", "src/shop/Cart.py"])
def test_a_missing_file_is_answered_with_the_nearest(use, root, missed):
    (root / "src/shop").mkdir(parents=True)
    (root / "src/shop/cart.py").touch()
    assert use("read", path=missed) == (f"{missed} does not exist. Did you mean src/shop/cart.py?", True)
