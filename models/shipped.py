"""What came with this inhouse, if a bundle installed it: models, engines and servers, which its users only read."""

import sys
from pathlib import Path

MARK = "bundle.json"
RELEASE = Path(sys.prefix).parent


def find(*names: str) -> Path | None:
    path = RELEASE.joinpath(*names)
    return path if (RELEASE / MARK).exists() and path.exists() else None
