"""What a shell's Tab offers. The command line keeps those that begin with what has been typed."""

from pathlib import Path
from typing import get_args


def models() -> list[str]:
    from inhouse.models.catalog import catalog

    return list(catalog())


def engines() -> list[str]:
    from inhouse.serving.engines.kinds import FORMS

    return list(FORMS)


def efforts() -> list[str]:
    from inhouse.models.profile import Effort

    return list(get_args(Effort))


def sessions() -> list[str]:
    from inhouse.runtime.history import records
    from inhouse.runtime.paths import locate

    return [record.start.session for record in records(locate()) if record.belongs_to(Path.cwd().resolve())]


def settings() -> list[str]:
    from inhouse.runtime.settings import Settings

    return list(Settings.model_fields)
