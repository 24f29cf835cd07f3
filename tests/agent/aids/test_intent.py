"""Telling a task's kind from its wording."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.aids.intent import Intent, intent_of

EXISTING = {"a.py", "build", "docs/old.md", "Makefile", "README"}
KINDS = {
    "lookup": [
        "Where is the retry count set?",
        "In which file is main?",
        "explain a.py",
        "Can you tell me which port it uses?",
        "What is the port? Don't change any files.",
        "What do add, remove and set do? Be brief.",
        "One thing: which host does it use",
        "I lost track of the parser. Where is it?",
        "Is the cache on in a.py?",
    ],
    "question": [
        "How many tests are there?",
        "Do the tests pass?",
        "Which file is the largest?",
        "Give me the number of lines in a.py",
        "List the big files",
        "Find the bug, without changing anything.",
    ],
    "filing": [
        "Delete docs/old.md.",
        "please remove the build folder",
        "Move `a.py` into src/",
        "Rename a.py to b.py",
        "Get rid of build",
        "Make a backup of a.py",
        "Make a.py executable.",
        "We are done with it, so delete a.py and docs/old.md please",
        "a.py was added by mistake. Remove it.",
        "README should be called README.md",
        "Would you put a.py under build?",
        "a.py needs a .txt extension",
        "a.py is finished, move it to build",
        "Delete all *.bak files.",
        "Move the .png files into img/",
        "There are .tmp files left from a crash, remove them",
    ],
    "renaming": [
        "Rename the class Box to Crate",
        "rename get_x to x_of everywhere",
        "Rename `getX` to `xOf`",
        "Rename area to size throughout",
        "The function f is unclear, call it area",
        "Replace colour with color everywhere",
    ],
    "change": [
        "Remove build from the list",
        "Remove build and dist from the Makefile",
        "Delete build steps",
        "Add os.path to the imports",
        "Could you fix a.py?",
        "The port is wrong, could you fix it?",
        "Why does it crash? Fix it.",
        "Explain the bug and fix it",
        "Set the port to 1. Don't change anything else.",
        "Delete missing.txt.",
        "Use two threads in a.py",
        "a.py must log instead of printing",
        "Write a function half(n) in a.py",
        "Make a.py faster",
        "a.py: show 5 rows",
        "We need a close() method on Pool",
        "Replace tabs with spaces everywhere in a.py",
        "Remove .pyc files from the Makefile",
        "The .py files have debug prints, remove them",
        "a.py: TIMEOUT 5 -> 9",
        "Can we have a.py retry twice?",
        "Run it as nobody. Add that to the Makefile.",
        "Rename the parameter n to size in a.py",
        # A file is not to be deleted for a line of it.
        "There is a print in a.py, get rid of it",
        "a.py has an unused import. Remove it.",
        "a.py is printing too much. Remove it.",
        "Remove a.py from the Makefile",
        "Put a.py in the Makefile",
        "Add a notes.txt in the Makefile",
        "Add a notes.txt in docs/old.md",
        "Add a console.log that shows the total",
    ],
    "other": [
        "Run the tests",
        "Could you run the tests?",
        "Use git to blame a.py",
        "That looks right. Commit a.py.",
        "Write tests for a.py, make sure they pass",
        "Rename the title to Home",
        "Create b.py in src",
        "Create b.d/c",
        "Write a JSON parser",
        "Create a YAML file for the ports",
        "Ändere den Port",
    ],
}


@pytest.mark.parametrize(("kind", "task"), [(kind, task) for kind, tasks in KINDS.items() for task in tasks])
def test_the_kind(kind, task):
    assert intent_of(task, EXISTING.__contains__).kind == kind


@pytest.mark.parametrize(
    ("task", "path"),
    [
        ("Create a .hgignore that lists build.", ".hgignore"),
        ("Write a new script called bin/up.sh, which starts a.py", "bin/up.sh"),
        ("Add a `x.tar.txt` file", "x.tar.txt"),
        ("create a Procfile.", "Procfile"),
        ("Builds are slow. We could use a .dockerignore with build in it", ".dockerignore"),
        ("New file: `ids.txt`, with 1 and 2", "ids.txt"),
        ("Create a .tool-versions file with node 22.", ".tool-versions"),
        ("Put a tiny keep.txt in build/ that says hello", "build/keep.txt"),
        ("Create b.py in the build folder.", "build/b.py"),
        ("Make a file named NOTICE that says hello", "NOTICE"),
    ],
)
def test_a_creation_knows_its_path(task, path):
    assert intent_of(task, EXISTING.__contains__) == Intent("creation", path)


@pytest.mark.parametrize(("rest", "path"), [("", "a.py"), (" and update its callers", ""), (", and everywhere", "")])
def test_a_renaming_keeps_to_the_named_file_unless_it_asks_for_more(rest, path):
    assert intent_of(f"Rename get_x to x_of in a.py{rest}", EXISTING.__contains__) == Intent("renaming", path)


def test_a_name_with_spaces_is_one_name():
    exists = {"old notes.txt", "notes.txt"}.__contains__
    assert intent_of("Delete old notes.txt.", exists, ["old notes.txt"]) == Intent("filing", "old notes.txt")


@given(st.lists(st.sampled_from([*sorted(EXISTING), *"§`'.,?a", "delete", "it", "rename", "to", "new.md", "in"])))
def test_a_path_is_one_that_the_task_has(words):
    task = " ".join(words)
    intent = intent_of(task, EXISTING.__contains__)
    assert intent.path in task
    assert (intent.path in EXISTING) == (intent.kind != "creation" and bool(intent.path))
