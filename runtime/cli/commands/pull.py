"""inhouse pull"""

from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning import pulling


def pull(name: str, engine: str | None = None) -> int:
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings, engine=engine)
    place = pulling.pull(name, paths, settings, terminal)
    terminal.result(f"{name} is ready to use offline: {place}")
    return 0
