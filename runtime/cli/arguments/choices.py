"""What a shell's Tab offers. The command line keeps those that begin with what has been typed."""

from pathlib import Path
from typing import get_args


def models() -> list[str]:
    from inhouse.models.catalog import catalog

    return list(catalog())


def engines() -> list[str]:
    from inhouse.serving.planning.kinds import FORMS

    return list(FORMS)


def efforts() -> list[str]:
    from inhouse.models.profile import Effort

    return list(get_args(Effort))


def sessions() -> list[str]:
    from inhouse.runtime.config.paths import locate
    from inhouse.runtime.session.history import records

    return [record.start.session for record in records(locate()) if record.belongs_to(Path.cwd().resolve())]


def settings() -> list[str]:
    from inhouse.runtime.config.settings import Settings

    return list(Settings.model_fields)
