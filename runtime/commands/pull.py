"""inhouse pull"""

from inhouse.runtime import pulling
from inhouse.runtime.paths import locate
from inhouse.runtime.settings import load
from inhouse.runtime.terminal import Terminal


def pull(name: str, engine: str | None = None) -> int:
    paths, terminal = locate(), Terminal()
    settings = load(paths.settings, engine=engine)
    place = pulling.pull(name, paths, settings, terminal)
    terminal.result(f"{name} is ready to use offline: {place}")
    return 0
