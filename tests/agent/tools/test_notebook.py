"""Notebooks are read and edited by cell."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.tools.editing.notebook import notebook_in

PLOT = {"output_type": "display_data", "data": {"image/png": "AAAA" * 500, "text/plain": ["<Figure>"]}, "metadata": {}}
TITLE = {"cell_type": "markdown", "id": "a", "metadata": {}, "source": ["# Café"]}
CODE = {
    "cell_type": "code",
    "execution_count": 4,
    "id": "b",
    "metadata": {"tags": ["slow"]},
    "outputs": [PLOT],
    "source": ['x = "a"\n', "plot(x)"],
}


def stored(*cells):
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


@pytest.fixture
def file(root):
    (root / "a.ipynb").write_text(stored(TITLE, CODE))
    return root / "a.ipynb"


def test_read_shows_cells_and_their_outputs_in_brief(use, file):
    assert use("read", path=file.name)[0].startswith(
        '1\t[cell 1: markdown]\n2\t# Café\n3\t[cell 2: code]\n4\tx = "a"\n5\tplot(x)\n[output: <Figure> (image/png)]\n'
    )


def test_an_edit_changes_one_cell_and_clears_its_outputs(use, file):
    use("edit", path=file.name, old='"a"\nplot', new='"b"\nshow')
    changed = {**CODE, "execution_count": None, "outputs": [], "source": ['x = "b"\n', "show(x)"]}
    assert file.read_text() == stored(TITLE, changed)


def test_cells_are_added_and_deleted_by_their_headings(use, file):
    use("edit", path=file.name, old="[cell 1: markdown]\n# Café\n", new="")
    use("edit", path=file.name, old="", new="[cell: code]\ny = 2")
    kept, added = json.loads(file.read_text())["cells"]
    assert (kept, added["source"], added["outputs"], len(added["id"])) == (CODE, ["y = 2"], [], 8)


def test_the_json_can_be_edited_but_not_broken(use, file):
    assert use("edit", path=file.name, old='"slow"', new='"slow')[1]
    use("edit", path=file.name, old='"slow"', new='"fast"')
    assert file.read_text() == stored(TITLE, CODE).replace("slow", "fast")


def test_a_notebook_that_was_read_can_be_replaced(use, file):
    assert use("write", path=file.name, content=stored(TITLE))[1]
    use("read", path=file.name)
    use("write", path=file.name, content=stored(TITLE))
    assert file.read_text() == stored(TITLE)


@given(st.lists(st.lists(st.sampled_from(["a", "\n", "\r\n", " ", "é", "[cell: code]"])).map("".join), max_size=3))
def test_unchanged_text_gives_the_same_file(sources):
    text = stored(*({**CODE, "source": source} for source in sources))
    notebook = notebook_in("a.ipynb", text)
    if notebook:
        assert notebook.with_text(notebook.text) == text
    else:
        assert "[cell" in "".join(sources)
