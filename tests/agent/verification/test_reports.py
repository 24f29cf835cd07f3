import pytest

from inhouse.agent.verification.reports import report_of

OUTPUTS = {
    "pytest": ("FAILED a.py::bad - assert 1\n\x1b[31m=== 1 failed, 1 passed, 1 skipped in 0.1s ===", "a.py::bad"),
    "unittest": ("FAIL: bad (a.A.bad)\r\nRan 3 tests in 0.0s\r\n\r\nFAILED (failures=1, skipped=1)", "a.A.bad"),
    "old unittest": ("ERROR: bad (a.A)\nRan 2 tests in 0.0s\n\nFAILED (errors=1)", "a.A.bad"),
    "go": ("--- PASS: Good (0.00s)\n--- SKIP: Idle (0.00s)\n--- FAIL: Bad (0.00s)\nFAIL", "Bad"),
    "cargo": (
        "test a.rs - bad (line 7) ... FAILED\ntest idle ... ignored\ntest result: FAILED. 1 passed; 1 failed;",
        "a.rs - bad",
    ),
    "tap": ("ok 1 - good\nok 2 - idle # SKIP\nnot ok 3 - bad\nok 4 - empty.test.js\n1..4", "bad"),
    "node": ("✔ good (1.2ms)\n✖ bad (2ms)\n\u2139 tests 2\n\n✖ failing tests:\n\n✖ bad (2ms)", "bad"),
    "mocha": ("    1) bad\n\n  1 passing (4ms)\n  1 failing\n\n  1) sums\n       bad:\n     Error: no", "sums > bad"),
    "jest": ("  ● Console\n  ● bad\nTests:       1 failed, 1 skipped, 1 passed, 3 total", "bad"),
    "vitest": (
        " FAIL  a.test.ts > bad\n Test Files  1 failed (1)\n      Tests  1 failed | 1 passed (2)",
        "a.test.ts > bad",
    ),
    "rspec": ("3 examples, 1 failure, 1 pending\nrspec ./a_spec.rb:3 # bad", "bad"),
}


@pytest.mark.parametrize("runner", OUTPUTS)
def test_each_runner_s_failures_are_named_and_skipped_tests_do_not_count(runner):
    output, failed = OUTPUTS[runner]
    report = report_of(output)
    assert (report.ran, report.failed) == (2, {failed})


def test_a_junit_report_names_the_tests_that_passed_too():
    cases = '<testcase classname="a" name="good"/><testcase classname="a" name="idle"><skipped/></testcase>'
    report = report_of("1 passed, 1 skipped in 0.1s", f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    assert (report.ran, report.passed, report.failed) == (1, {"a.good"}, set())


def test_other_output_holds_no_test():
    report = report_of("ok 1 file\n✖ 3 problems\nFAIL: disk (full)\n2 passed the border", "<cut off")
    assert (report.ran, report.failed) == (0, set())
