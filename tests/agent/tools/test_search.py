"""search and glob. Results are cut at 400 characters here."""

import re
from unittest.mock import AsyncMock

import pytest

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.capture import Result

FILES = {
    ".gitignore": "node_modules\n",
    ".env": "price=1\n",
    "node_modules/lib/price.js": "price\n",
    "README.md": "The price is in cents.\n",
    "src/cart.py": "import tax\n\ndef total(price, count):\n    return price * count\n",
    "src/é view/[id].ts": "const price = 1\n",
}


@pytest.fixture(autouse=True)
def project(root):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.py"}, "src/cart.py"),
        ({"pattern": "**/*"}, ".gitignore\nREADME.md\nsrc/cart.py\nsrc/é view/[id].ts"),
        ({"pattern": "src/**/*.{py,ts}"}, "src/cart.py\nsrc/é view/[id].ts"),
        ({"pattern": "é view/*", "path": "src"}, "src/é view/[id].ts"),
        ({"pattern": "*.md, *.py"}, "README.md\nsrc/cart.py"),
        ({"pattern": "*.js"}, "node_modules/lib/price.js\n[git ignores these.]"),
        ({"pattern": ".env"}, "No file matches."),
    ],
)
def test_glob_lists_the_files_that_may_be_read(use, arguments, found):
    assert use("glob", **arguments) == (found, False)


def test_glob_takes_an_absolute_pattern_and_counts_what_it_leaves_out(use, root):
    for number in range(100):
        (root / f"src/{number}.txt").touch()
    *names, note = use("glob", pattern=f"{root}/src/*.txt")[0].splitlines()
    assert note == f"[{100 - len(names)} more. Narrow the pattern or the path.]"


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"glob": "*.md"}, "README.md:1:The price is in cents.\n1 line matches."),
        ({"glob": "!src/**", "files_only": True}, "README.md\n1 line matches in 1 file."),
        ({"path": "src", "counts_only": True}, "src/cart.py:2\nsrc/é view/[id].ts:1\n3 lines match in 2 files."),
        ({"glob": "*.go"}, "No line matches, since no file matches the glob *.go."),
        (
            {"pattern": "PRICE", "ignore_case": True, "file_type": "ts"},
            "src/é view/[id].ts:1:const price = 1\n1 line matches.",
        ),
        ({"pattern": "total("}, "src/cart.py:3:def total(price, count):\n1 line matches."),
        (
            {"pattern": "def", "context": 1},
            "src/cart.py-2-\nsrc/cart.py:3:def total(price, count):\n"
            "src/cart.py-4-    return price * count\n1 line matches.",
        ),
    ],
)
def test_search_takes_options(use, arguments, found):
    assert use("search", **{"pattern": "price", **arguments}) == (found, False)


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("total(price, count)", "src/cart.py:3:"),
        ("Import Tax", "src/cart.py:1:"),
        (r"absent\|cents", "README.md:1:"),
        ("the function that computes the total price", "src/cart.py:3:"),
    ],
)
def test_a_search_with_no_hit_shows_the_closest_lines(use, pattern, first):
    said, _, closest, *_ = use("search", pattern=pattern)[0].splitlines()
    assert (said, closest.startswith(first)) == ("No line matches.", True)
    assert use("search", pattern=pattern, plain_results=True) == ("No line matches.", False)


def test_a_search_for_a_files_name_gives_its_path(use):
    assert use("search", pattern="cart.py")[0] == "No line matches.\nFiles with that in their path: src/cart.py"


def test_following_the_offsets_shows_each_match_once(use, root):
    for name in "abc":
        (root / name).write_text("hit\n" * 40)
    found = []
    offset = 0
    while True:
        page, _ = use("search", pattern="hit", offset=offset)
        found += re.findall(r"(?m)^\w:\d+", page)
        assert page.endswith("\n120 lines match.")
        if not (more := re.search(r"\[(\d+) more.* offset to (\d+)", page)):
            break
        offset = int(more[2])
        assert int(more[1]) == 120 - len(found)
    assert found == [f"{name}:{number}" for name in "abc" for number in range(1, 41)]


@pytest.mark.parametrize(
    "line",
    ["API_TOKEN = 'k4v9xq2m7we5z8r1t6y3u0'", "API_TOKEN=k4v9xq2m7we5z8r1t6y3u0", "password: k4v9xq2m7we5z8r1t6y3u0"],
)
def test_a_secret_beside_a_match_is_masked(use, root, line):
    (root / "settings.yaml").write_text(f"{line}\ndebug\n")
    output, _ = use("search", pattern="debug", context=1)
    assert "settings.yaml-1-" in output and "k4v9" not in output


@pytest.mark.parametrize(("status", "cause"), [(None, "took over"), (137, "killed")])
def test_a_listing_that_was_cut_short_is_not_taken_for_all_files(use, monkeypatch, status, cause):
    monkeypatch.setattr(Sandbox, "look", AsyncMock(return_value=(Result(status, "README.md\0"), "")))
    output, failed = use("glob", pattern="*.md")
    assert failed and cause in output


def test_a_message_of_ripgrep_amid_its_results_is_no_part_of_a_files_name(use, monkeypatch):
    pieces = r"printf closed >&2; printf 'README.md\0001\n'; printf ': Permission denied (os error 13)\n' >&2; exit 2"
    look = Sandbox.look

    def interleaved(sandbox, command, *rest, **keys):
        return look(sandbox, ["sh", "-c", pieces] if "--count" in command else command, *rest, **keys)

    monkeypatch.setattr(Sandbox, "look", interleaved)
    output, _ = use("search", pattern="price", files_only=True)
    assert output.startswith("README.md\n") and output.endswith("(Permission denied): closed]")
