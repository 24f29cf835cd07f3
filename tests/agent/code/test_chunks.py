import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.code.chunks import chunks
from inhouse.agent.code.symbols import GRAMMARS, symbols
from inhouse.agent.retrieval.terms import identifiers, terms

SAMPLES = {
    "a.py": ("class A:\n  def b(self):\n    def local(): ...\nasync def é(): ...", "A A.b é"),
    "a.js": ("class A { b() {} }\nexport const c = () => {};\nconst d = 1;", "A A.b c"),
    "a.ts": ("interface A {}\ntype B = 1;\nfunction c(x: B) {}", "A B c"),
    "a.tsx": ("const A = () => <p/>;", "A"),
    "a.go": ("package p\ntype A struct{}\nfunc (a A) B() {}\nfunc c() {}", "A A.B c"),
    "a.rs": ("struct A;\nimpl A { fn b() {} }", "A A A.b"),
    "a.java": ("class A { void b() {} }", "A A.b"),
    "a.cs": ("namespace N { class A { void B() {} } }", "A A.B"),
    "a.c": ("struct A { int x; };\nstruct A *b(struct A a) { return 0; }", "A b"),
    "a.cpp": ("namespace n { class A { void b() {} }; }\nint &A::c() {}", "A A.b A::c"),
    "a.rb": ("module A\n  def b; end\nend", "A A.b"),
    "a.sh": ("a() { :; }", "a"),
    "a.md": ("# A\n```\n# comment\n```\n## B", "A B"),
    "b.md": ("No heading.", ""),
    "broken.py": ("def a():\n  pass\n)))", "a"),
}
LINES = ["class A:", "  def b():", "def c(): ...", "    x = 1", "", "# note", "@mark", "(", "word " * 300]


@pytest.mark.parametrize("path", SAMPLES)
def test_definitions_are_found(path):
    text, names = SAMPLES[path]
    assert [symbol.name for symbol in symbols(path, text.split("\n"))] == names.split()


def test_every_grammar_has_a_sample():
    assert all(any(f"a{suffix}" in SAMPLES for suffix in suffixes.split()) for suffixes in GRAMMARS.values())


def cut(path, lines):
    return list(chunks(path, lines, symbols(path, lines)))


def test_a_passage_is_a_definition_with_what_leads_into_it():
    lines = ["import os", "", "class A:", "  x = 1", "  # Why.", "  @cached", "  def b(self):", "    ...", "y = 2"]
    assert [(p.title, p.first, p.last) for p in cut("a.py", lines)] == [
        ("", 1, 1),
        ("A", 3, 4),
        ("A.b", 5, 8),
        ("", 9, 9),
    ]


@given(st.lists(st.sampled_from(LINES)), st.sampled_from(["a.py", "a.md", "a.js", "a.txt"]))
def test_each_line_with_a_word_is_in_exactly_one_passage(lines, path):
    numbers = [number for passage in cut(path, lines) for number in range(passage.first, passage.last + 1)]
    assert numbers == sorted(set(numbers))
    assert {number for number, line in enumerate(lines, 1) if line not in ("", "(")} <= set(numbers)


def test_a_name_is_found_whole_and_by_its_parts_in_any_style():
    assert terms("parseHTTPHeaders") == terms("parse_http_headers") == ["pars", "http", "header", "parse_http_headers"]
    assert terms("the Cafés retried") == terms("cafe retries")
    assert identifiers("See OPS-12, E4711 and a.b_c in 3 well-known files") == {"ops_12", "e4711", "a_b_c"}
