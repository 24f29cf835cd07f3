import pytest

from inhouse.agent.code.project_checks import Suite
from inhouse.agent.verification.nearest import nearest_command

FILES = {
    "tests/test_prices.py": "",
    "tests/test_shop.py": "from shop.tax import rate",
    "web/src/cart.test.ts": "",
    "pkg/a/a.go": "",
    "vendor/money/tests/test_prices.py": "",
}
PYTEST = Suite("python", "python3 -m pytest")


@pytest.mark.parametrize(
    ("suite", "changed", "command"),
    [
        (PYTEST, "shop/prices.py", "python3 -m pytest tests/test_prices.py"),
        (PYTEST, "shop/tax.py", "python3 -m pytest tests/test_shop.py"),
        (PYTEST, "README.md", ""),
        (Suite("node", "npm test", "web/"), "web/src/cart.ts", "cd web && npm test -- src/cart.test.ts"),
        (Suite("go", "go test ./..."), "pkg/a/b.go", "go test ./pkg/a"),
        (Suite("rust", "cargo test"), "src/parse/mod.rs", "cargo test -- parse"),
    ],
)
def test_the_nearest_tests_are_those_named_like_the_change_or_importing_it(suite, changed, command):
    assert nearest_command(suite, [changed], FILES, FILES.__getitem__) == command
