"""inhouse pull"""

from inhouse.hardware.host import probe
from inhouse.models import offline
from inhouse.runtime.paths import locate
from inhouse.runtime.settings import load
from inhouse.runtime.supplies import Supplies
from inhouse.runtime.terminal import Terminal
from inhouse.serving.engines import LLAMA_SERVER


def pull(name: str, engine: str | None = None) -> int:
    paths, terminal = locate(), Terminal()
    settings = load(paths.settings, model=name, engine=engine)
    supplies = Supplies(paths, settings, probe().idle(), terminal)  # It need not fit at this moment.
    choice = supplies.library.find(name)
    choice = choice if choice.kind == "embedder" else supplies.chooser.form_of(choice, name)
    if damage := supplies.store.damage(choice):
        offline.before_download(f"{choice.name} again, though it is damaged")
        terminal.note(f"{damage} Replacing it.")
        supplies.store.remove(choice)
    if choice.kind == "embedder":
        place = supplies.fetch(choice)
    else:
        if not supplies.library.file(choice):
            if not choice.path:
                offline.before_download(choice.name)
            if not supplies.installed(wanted := supplies.chooser.engine_of(choice)) and wanted != LLAMA_SERVER:
                supplies.require_installable(wanted)
            supplies.chooser.require_room(choice)
        place = supplies.model(supplies.obtain(choice)).path
        if supplies.settings.memory:
            supplies.fetch(supplies.embedder)
    terminal.result(f"{name} is ready to use offline: {place}")
    return 0
