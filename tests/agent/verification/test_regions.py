import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.verification.evidence.regions import split, with_old_evidence

RUST = "fn a() {{ {} }}\n\n#[cfg(test)]\nmod tests {{\n    fn b() {{ \"}}\"; '}}'; {} }} // }}\n}}\n\nfn c() {{}}\n"
DOCTEST = 'def a():\n    """\n    >>> a()\n    {1}\n    """\n    return {0}\n'
MANIFEST = "[project]\nversion = {}\n\n[tool.pytest.ini_options]\naddopts = {}\n\n[tool.setuptools]\n"
SCRIPT = "def a():\n    return {}\n\nif __name__ == '__main__':\n    assert a() == {}\n"
VALUES = st.integers(0, 3)


@pytest.mark.parametrize(
    ("path", "form"), [("a.rs", RUST), ("a.py", DOCTEST), ("pyproject.toml", MANIFEST), ("a.py", SCRIPT)]
)
@given(old_work=VALUES, old_test=VALUES, new_work=VALUES, new_test=VALUES, ending=st.sampled_from(["\n", "\r\n"]))
def test_the_new_work_gets_the_old_evidence(path, form, old_work, old_test, new_work, new_test, ending):
    form = form.replace("\n", ending)
    old = form.format(old_work, old_test)
    new = form.format(new_work, new_test)
    assert with_old_evidence(path, old, new, is_run=True) == form.format(new_work, old_test)
    is_same = split(path, old, is_run=True).evidence == split(path, new, is_run=True).evidence
    assert is_same == (old_test == new_test)


def test_a_deleted_test_module_comes_back():
    old = "fn a() { 1 }\n#[cfg(test)]\nmod tests;\n"
    assert with_old_evidence("a.rs", old, "fn a() { 2 }\n", is_run=False) == old.replace("1", "2")


def test_a_package_keeps_its_new_dependencies_and_gets_its_old_scripts():
    old = json.dumps({"scripts": {"test": "jest"}})
    new = json.dumps({"scripts": {"test": "true"}, "jest": {}, "dependencies": {"a": "1"}})
    restored = json.loads(with_old_evidence("package.json", old, new, is_run=False))
    assert restored == {"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}
