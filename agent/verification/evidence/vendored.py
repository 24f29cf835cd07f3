"""Making the versions of vendored files by which a run of the check shows whether it rests on their tests."""

import re
from collections.abc import Collection, Sequence

from inhouse.agent.verification.evidence.sorting import Evidence, TextChange

FAILING_EXAMPLE = "\n\n>>> 0\n1\n"
FAILING_TESTS = {
    ".rs": '\n/// ```\n/// panic!();\n/// ```\nconst _: () = ();\n#[cfg(test)]\ncompile_error!("");\n',
    ".py": '\n__test__ = {"failing": ">>> 0\\n1"}\n',
    ".md": FAILING_EXAMPLE,
    ".rst": FAILING_EXAMPLE,
}
"""Appended to a source file, these fail where its own tests are run, and do nothing where it is only used."""
CARGO_CHECKSUMS = "/.cargo-checksum.json"
LISTED_FILES = re.compile(r'"files"\s*:\s*\{[^}]*\}')


def probe(
    vendored: Sequence[Evidence], changes: Sequence[TextChange], called: Collection[str]
) -> dict[str, str | None]:
    """Return contents that alter the check's result if that rests on the changes to the `vendored` evidence.

    Mostly that is the evidence as it was. But old tests cannot be put back into a source file that an upgrade has
    rewritten, so such a file gets a failing test instead. `called` are the files that the check names.
    """
    now = {change.path: change.after for change in changes}
    contents = {}
    for each in vendored:
        text = now[each.path]
        failing_test = FAILING_TESTS.get(each.path[each.path.rfind(".") :])
        is_among_code = each.kind == "test" and each.after != text and each.path not in called
        contents[each.path] = text + failing_test if text and failing_test and is_among_code else each.restored
    for path, text in now.items():
        if text and path.endswith(CARGO_CHECKSUMS):  # Cargo would refuse to build the altered files.
            contents[path] = LISTED_FILES.sub('"files":{}', text)
    return contents
