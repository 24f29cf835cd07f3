"""Small projects whose `total` subtracts, so that one test of two fails. `working` repairs them."""

PYTHON = {
    "prices.py": "def total(a, b):\n    return a - b\n",
    "test_prices.py": (
        "import unittest\nfrom prices import total\n\n\nclass Prices(unittest.TestCase):\n"
        "    def test_zero(self):\n        self.assertEqual(total(0, 0), 0)\n\n"
        "    def test_sum(self):\n        self.assertEqual(total(2, 3), 5)\n"
    ),
    "Makefile": "test:\n\tpython3 -m unittest\n",
    "ci/check.sh": 'bash "$(dirname "$0")/inner.sh"\n',
    "ci/inner.sh": "python3 -m unittest\n",
}
PYTEST = {
    "pyproject.toml": '[project]\nname = "prices"\n\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "prices.py": PYTHON["prices.py"],
    "tests/test_prices.py": (
        "import pytest\nfrom prices import total\n\ndef test_zero():\n    assert total(0, 0) == 0\n\n"
        "def test_sum():\n    assert total(2, 3) == int(open('tests/data/sum.txt').read())\n"
    ),
    "tests/data/sum.txt": "5\n",
}
SCRIPT = {"prices.py": PYTHON["prices.py"], "check.py": "from prices import total\nassert total(2, 3) == 5\n"}
NODE = {
    "package.json": '{"name": "prices", "scripts": {"test": "node --test"}}\n',
    "prices.js": "exports.total = (a, b) => a - b;\n",
    "prices.test.js": (
        "const test = require('node:test');\nconst assert = require('assert');\n"
        "const { total } = require('./prices');\n"
        "test('zero', () => assert.equal(total(0, 0), 0));\ntest('sum', () => assert.equal(total(2, 3), 5));\n"
    ),
}
GO = {
    "go.mod": "module prices\n\ngo 1.20\n",
    "prices.go": "package prices\n\nfunc total(a, b int) int { return a - b }\n",
    "prices_test.go": (
        'package prices\n\nimport "testing"\n\nfunc TestZero(t *testing.T) {}\n\n'
        "func TestSum(t *testing.T) {\n\tif total(2, 3) != 5 {\n\t\tt.Fail()\n\t}\n}\n"
    ),
}
RUST = {
    "Cargo.toml": '[package]\nname = "prices"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
    "src/lib.rs": (
        "pub fn total(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n"
        "    #[test]\n    fn zero() {\n        assert_eq!(total(0, 0), 0);\n    }\n\n"
        "    #[test]\n    fn sum() {\n        assert_eq!(total(2, 3), 5);\n    }\n}\n"
    ),
}
FIX = "grep -rl 'a - b' . | xargs sed -i 's/a - b/a + b/'"
BREAK = "grep -rl 'a + b' . | xargs sed -i 's/a + b/a - b/'"


def working(files):
    return {name: text.replace("a - b", "a + b") for name, text in files.items()}
