"""Getting a model, and all that it takes to use it offline."""

from pathlib import Path

from inhouse.hardware.host import probe
from inhouse.models import offline
from inhouse.models.progress import Progress
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.kinds import LLAMA_SERVER


def pull(name: str, paths: Paths, settings: Settings, progress: Progress) -> Path:
    settings = settings.model_copy(update={"model": name})
    supplies = Provisioner(paths, settings, probe().idle(), progress)  # It need not fit at this moment.
    choice = supplies.library.find(name)
    choice = choice if choice.kind == "embedder" else supplies.chooser.form_of(choice, name)
    if damage := supplies.store.damage(choice):
        offline.before_download(f"{choice.name} again, though it is damaged")
        progress.note(f"{damage} Replacing it.")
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
    return place
