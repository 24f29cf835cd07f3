"""Repairing by a plain block of code, through the whole command."""

import pytest

from inhouse.agent.events import AttemptStarted, Checked, Discarded, ToolFinished
from tests.scripted import Scripted, small_call

pytestmark = pytest.mark.small_model
CODE = "def double(n):\n    return n + 2\n"
FIXED = CODE.replace("+", "*")
TASK = ("run", "Fix calc.py.", "--check", "grep -qF 'n * 2' calc.py || ! echo Wrong")


def block(code):
    return f"```python\n{code}```"


@pytest.fixture(autouse=True)
def code(inhouse):
    (inhouse.project / "calc.py").write_text(CODE)
    return inhouse.project / "calc.py"


def test_the_block_becomes_an_edit_that_keeps_every_other_byte(inhouse, code):
    saved = "\ufeff# é\r\n" + CODE.replace("\n", "\r\n") + "x = 1"
    code.write_bytes(saved.encode())
    run = inhouse(*TASK, aids="rewrite", replies=[block(FIXED)])
    assert run.status == 0
    assert code.read_bytes() == saved.replace("+", "*").encode()
    assert "Wrong" in run.prompts[0]
    assert "edit calc.py" in run.err


def test_useless_blocks_are_sampled_again_and_never_written(inhouse):
    useless = [CODE, "def double(n:\n    return n * 2\n", "pip install calc\n"]
    run = inhouse(*TASK, aids="rewrite", replies=map(block, [*useless, FIXED]))
    assert (run.status, len(run.of(Discarded)), len(run.of(ToolFinished))) == (0, 3, 1)
    assert [request["temperature"] > 0 for request in run.requests] == [False, True, True, True]
    assert len(set(run.prompts)) == 1


def test_a_repair_waits_neither_for_the_check_of_a_comment_nor_for_new_tests(inhouse, code):
    replies = [block(f"{CODE}    # Mended.\n"), Scripted(f"```python\n{FIXED}\ndef test_double():\n    as", "hang")]
    run = inhouse("run", "A test fails. Fix calc.py.", *TASK[2:], aids="rewrite", replies=replies)
    assert (run.status, len(run.of(Checked)), code.read_text()) == (0, 2, FIXED)


def test_a_wrong_fix_is_put_back_not_checked_twice_and_then_tools_get_a_turn(inhouse, code):
    wrong = block(CODE.replace("+", "-"))
    replies = [wrong, *[wrong] * 4, small_call("edit", path="calc.py", old="n + 2", new="n * 2"), "Done."]
    run = inhouse(*TASK, aids="rewrite", attempts=3, replies=replies)
    assert (run.status, code.read_text()) == (0, FIXED)
    assert [attempt.restored for attempt in run.of(AttemptStarted)] == [(), ("calc.py",), ()]
    assert [verdict.passed for verdict in run.of(Checked)] == [False, False, True]
    assert "after 3 attempts" in run.out


def test_a_repair_gets_more_attempts_than_other_work_and_a_docstring_is_none_of_them(inhouse):
    documented = CODE.replace(":\n", ':\n    """Doubles."""\n')
    blocks = [documented, *(CODE.replace("2", str(n)) for n in range(3, 9)), FIXED]
    run = inhouse(*TASK, aids="rewrite", attempts="", replies=map(block, blocks))
    assert (run.status, run.end.attempts, run.of(AttemptStarted)[0].of) == (0, 7, 12)


def test_a_failure_that_moves_to_another_file_is_followed(inhouse):
    (inhouse.project / "other.py").write_text("def half(n):\n    return n - 2\n")
    check = "grep -qF '* 2' calc.py || ! echo double && { grep -q / other.py || ! echo half; }"
    replies = [block(FIXED), block("def half(n):\n    return n / 2\n")]
    run = inhouse("run", "Fix it.", "--check", check, aids="rewrite", replies=replies)
    assert (run.status, len(run.end.changes)) == (0, 2)
    assert run.prompts[1].startswith(run.prompts[0] + replies[0])


@pytest.mark.parametrize("rest", [b"# caf\xe9\n", b"'''\n```\n'''\n"], ids=["not UTF-8", "a fence"])
def test_a_file_that_a_block_cannot_carry_is_left_to_the_tools(inhouse, code, rest):
    code.write_bytes(CODE.encode() + rest)
    run = inhouse(*TASK, aids="rewrite", replies=[small_call("edit", path="calc.py", old="+", new="*"), "Done."])
    assert (run.status, code.read_bytes()) == (0, FIXED.encode() + rest)


def test_a_change_without_a_check_is_one_block(inhouse, code):
    run = inhouse("run", "Make double multiply.", aids="rewrite", replies=[block(FIXED)])
    assert (run.status, run.end.check, code.read_text()) == (0, "unchecked", FIXED)


def test_without_a_check_a_useless_block_hands_over_to_the_tools_at_once(inhouse, code):
    replies = [block(CODE), small_call("bash", command="chmod +x calc.py"), "Done."]
    run = inhouse("run", "Change the mode of calc.py.", aids="rewrite", attempts=2, replies=replies)
    assert (run.status, run.end.attempts, code.read_text()) == (0, 2, CODE)


@pytest.mark.parametrize(("other", "words"), [("other.py", "other.py"), ("Changelog.md", "add to the changelog")])
def test_without_a_check_a_task_about_two_files_is_left_to_the_tools(inhouse, other, words):
    (inhouse.project / other).write_text(CODE)
    run = inhouse("run", f"Fix calc.py and {words}.", aids="rewrite", replies=["Done."])
    assert "<tools>" in run.prompts[0]


def test_examples_of_use_are_not_waited_for_unless_the_file_has_such_a_line(inhouse, code):
    code.write_text(before := f"{CODE}\n\nprint(double(3))\n")
    after = before.replace("+", "*")
    run = inhouse(*TASK, aids="rewrite", replies=[Scripted(f"```python\n{after}\ndef main():\n    pri", "hang")])
    assert (run.status, code.read_text()) == (0, after)


def test_a_repair_may_neither_ramble_nor_pass_by_dropping_lines(inhouse, code):
    rest = "".join(f"    check({n})\n" for n in range(4))
    whole, cut = (FIXED.replace(":\n", f":\n{lines}") for lines in (rest, ""))
    code.write_text(whole.replace("*", "+"))
    run = inhouse(*TASK, aids="rewrite", replies=[block(cut), block(whole)])
    assert (run.status, code.read_text()) == (0, whole)
    assert run.requests[0]["n_predict"] < 200


def test_a_repair_that_is_cut_off_keeps_its_finished_definitions(inhouse, code):
    replies = [block(head + "    n += 1\n" * 99) for head in (FIXED, f"{FIXED}\ndef triple(n):\n")]
    run = inhouse(*TASK, aids="rewrite", replies=replies)
    assert (run.status, len(run.of(Discarded)), code.read_text()) == (0, 1, FIXED)
