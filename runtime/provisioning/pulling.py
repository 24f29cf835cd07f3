"""Getting a model, and all that it takes to use it offline."""

from pathlib import Path

from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models import offline
from inhouse.models.progress import Progress
from inhouse.models.store import read_weights
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.planning.kinds import LLAMA_SERVER


def pull(name: str, paths: Paths, settings: Settings, progress: Progress) -> Path:
    settings = settings.model_copy(update={"model": name})
    provisioner = Provisioner(paths, settings, probe().idle(), progress)  # It need not fit at this moment.
    choice = provisioner.library.find(name)
    if choice.kind == "chat":
        choice = provisioner.chooser.form_of(choice, name)
    if damage := provisioner.store.damage(choice):
        offline.before_download(f"{choice.name} again, though it is damaged")
        progress.note(f"{damage} Replacing it.")
        provisioner.store.remove(choice)
    if choice.kind != "chat":
        place = provisioner.fetch(choice)
    else:
        if provisioner.store.has(choice) and choice.projector:
            if not read_weights(provisioner.store.weights(choice)).projector:
                provisioner.store.pull_projector(choice, progress)
        elif not provisioner.library.file(choice):
            if not choice.path:
                offline.before_download(choice.name)
            wanted = provisioner.chooser.engine_of(choice)
            if not provisioner.installed(wanted) and wanted != LLAMA_SERVER:
                provisioner.require_installable(wanted)
            provisioner.chooser.require_room(choice)
        place = provisioner.model(provisioner.obtain(choice)).path
        if provisioner.settings.memory and not provisioner.settings.embedder:
            try:
                provisioner.fetch(provisioner.embedder)
            except Problem as problem:
                progress.note(
                    f"The embedder was not downloaded, so memory is searched by words alone. {problem.cause} "
                    f"To try again, run: inhouse pull {provisioner.embedder.name}"
                )
    return place
