"""inhouse pull"""

from inhouse.hardware.host import probe
from inhouse.models.catalog import Entry
from inhouse.runtime.paths import locate
from inhouse.runtime.settings import load
from inhouse.runtime.supplies import Supplies
from inhouse.runtime.terminal import Terminal


def pull(name: str) -> int:
    paths, terminal = locate(), Terminal()
    supplies = Supplies(paths, load(paths.settings), probe(), terminal)
    choice = supplies.choose(name)
    if isinstance(choice, Entry) and (damage := supplies.store.damage(choice)):
        terminal.note(f"{damage} Replacing it.")
        supplies.store.remove(choice)
    if isinstance(choice, Entry) and choice.kind == "embedder":
        place = supplies.fetch(choice)
    else:
        place = supplies.model(choice).path
        supplies.engine()
        if supplies.settings.memory:
            supplies.fetch(supplies.embedder)
    terminal.result(f"{name} is ready to use offline: {place}")
    return 0
