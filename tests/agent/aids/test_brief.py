"""Which files, and which part of a failure, a small model is shown."""

from inhouse.agent.aids.brief import essence, excerpts

FILES = {
    "README.md": "Boats can moor here.\n",
    "port/dues.py": "def dues(tons):\n    return tons * 2\n",
    "port/berth.py": "from port.dues import dues\n\n\ndef moor(boat):\n    return dues(boat.tons)\n",
    "my notes.txt": "Nothing.\n",
}


def chosen(task, failure=""):
    return [excerpt.path for excerpt in excerpts(FILES, task, failure)]


def test_a_file_that_the_task_names_is_the_only_one():
    assert chosen("Explain dues in berth.py.") == ["port/berth.py"]
    assert chosen("Tidy the README") == ["README.md"]
    assert chosen("Sort my notes.txt") == ["my notes.txt"]


def test_a_definition_counts_for_more_than_a_use():
    assert chosen("Fix it.", "assert dues(3) == 9")[0] == "port/dues.py"


def test_the_file_that_raised_comes_before_its_caller():
    frames = '  File "port/berth.py", line 5, in moor\n    return dues(boat.tons)\n  File "port/dues.py", line 2\n'
    assert chosen("Fix it.", f"{frames}    return tons * 2\nTypeError: no")[0] == "port/dues.py"


def test_a_failure_that_quotes_data_also_shows_the_code_that_read_it():
    files = {
        "tides.csv": "neap,spring,ebb\n",
        "tides.py": "def highest(rows):\n    return rows[0]\n",
        "b.py": "def b(): 0",
    }
    shown = excerpts(files, "Mend it.", "highest of tides.csv: neap != spring, ebb")
    assert [excerpt.path for excerpt in shown] == ["tides.csv", "tides.py"]


def test_nothing_is_shown_where_nothing_is_related():
    assert chosen("Say hello.") == []


def test_of_a_long_file_one_whole_definition_is_shown():
    text = "class Quay:\n" + "".join(f"    def crane_{n}(self):\n        return {n}\n\n" for n in range(200))
    (excerpt,) = excerpts({"quay.py": text}, "Fix crane_77.", "")
    assert excerpt.text == "    def crane_77(self):\n        return 77"
    assert "only lines 233 to 234 of 601" in str(excerpt)


def test_a_failure_loses_its_rulers_and_foreign_frames():
    output = (
        "E.\n======\nTraceback (most recent call last):\n"
        '  File "/usr/lib/case.py", line 5, in run\n    method()\n'
        '  File "a.py", line 2, in f\n    1 / 0\n    ~~^~~\nZeroDivisionError\n\nRan 2 tests in 0.1s\n'
    )
    assert essence(output) == '  File "a.py", line 2, in f\n    1 / 0\nZeroDivisionError'


def test_of_many_like_entries_the_numbered_one_is_shown_without_its_neighbours():
    text = "".join(f"[quay-{n}]\ncranes = {n % 3}\n\n" for n in range(200))
    (excerpt,) = excerpts({"port.ini": text}, "Give quay-17 five cranes.", "")
    assert excerpt.text == "[quay-17]\ncranes = 2"
