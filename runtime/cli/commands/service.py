"""inhouse service install"""

import os
import pwd
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware import programs
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.hardware.host import probe
from inhouse.models import shipped
from inhouse.models.offline import is_loopback
from inhouse.runtime.config.paths import INHOUSE, absolute, locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.runtime.service.units import LABEL, MARK, SYSTEM_HOME, UNIT, ServiceSpec, launch_agent, unit

PLACES = ("INHOUSE_HOME", "INHOUSE_CONFIG", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME")
SYSTEM_UNITS = Path("/etc/systemd/system")


def install(flags: Mapping[str, object], account: str | None, folders: Sequence[Path], *, only_print: bool) -> None:
    service = _service(flags, account, folders)
    if sys.platform == "darwin":
        file = Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
        text = launch_agent(service, locate().cache / "service.log")
        start = f"launchctl bootstrap gui/{os.getuid()} ~/Library/LaunchAgents/{file.name}"
    else:
        file = (SYSTEM_UNITS if account else platformdirs.user_config_path() / "systemd/user") / UNIT
        text = unit(service)
        control = "sudo systemctl" if account else "systemctl --user"
        start = f"{control} daemon-reload && {control} enable inhouse && {control} restart inhouse"
    if flags.get("model") and not account:
        _check_model(str(flags["model"]))
    if only_print:
        print(text, end="")
        return
    if account and os.geteuid():
        raise Problem(f"Only root can write {file}.", "Run the command with sudo, or add --print to see the unit.")
    if file.exists() and MARK not in file.read_text(errors="replace"):
        raise Problem(f"{file} exists, and inhouse did not write it.", "Move it away, or add --print to compare.")
    replace_file(file, text.encode())
    terminal = Terminal()
    terminal.result(f"Wrote {file}")
    settings = SYSTEM_HOME / "settings.toml" if account else locate().settings
    terminal.note(f"It downloads nothing, and takes its settings from {settings}, not from your variables.")
    if not service.is_local:
        terminal.note("Other machines can reach it, so it will start only with an api_key there.")
    terminal.note(f"To start it now and from now on, run: {start}")
    link = (SYSTEM_HOME if account else locate().data) / "console/link"
    terminal.note(f"Unless you set console_key, the link that opens the console is then in {link}")


def _service(flags: Mapping[str, object], account: str | None, folders: Sequence[Path]) -> ServiceSpec:
    settings = load(locate().settings, **flags)
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise UsageProblem(f"{missing[0]} is not a folder.", "Give --folder the folder of a project.")
    given = {name: str(value) for name, value in flags.items() if value is not None}
    if "model" in given and os.path.exists(absolute(given["model"])):
        given["model"] = str(absolute(given["model"]))
    if account is None:
        variables = {name: str(absolute(os.environ[name])) for name in PLACES if os.environ.get(name)}
        variables["PATH"] = programs.host_path()
    else:
        _require_account(account)
        variables = {"INHOUSE_HOME": str(SYSTEM_HOME)}
    folders = [folder.resolve() for folder in folders]
    options = [*given.items(), *(("folder", str(folder)) for folder in folders)]
    return ServiceSpec(
        [*_inhouse(), "serve", *(f"--{name}={value}" for name, value in options)],
        variables | {"INHOUSE_OFFLINE": "true"},
        folders,
        account,
        is_local=_is_local(given.get("host", "localhost") if account else settings.host),
    )


def _check_model(name: str) -> None:
    """Warn if the model is not here. Otherwise only the service's log would say why it does not start."""
    paths = locate()
    terminal = Terminal()
    settings = load(paths.settings)
    if settings.endpoint:
        return
    library = Provisioner(paths, settings, probe(), terminal).library
    entry = library.find(name)
    if not entry.path and all(each.model != entry.model for each in library.stored()):
        terminal.note(f"{name} is not here yet, and the service downloads nothing. First run: inhouse pull {name}")


def _inhouse() -> list[str]:
    """Return the command that starts this copy, by a name that outlasts an update.

    A release's own path does not, and the PATH may lead to another copy.
    """
    named = shutil.which("inhouse")
    if named and Path(named).resolve().parent == Path(sys.executable).parent.resolve():
        return [str(Path(named).absolute())]
    if shipped.find():
        return [str(shipped.RELEASE.parents[1] / "current/env/bin/inhouse")]
    return list(INHOUSE)


def _require_account(name: str) -> None:
    if sys.platform == "darwin":
        raise UsageProblem("On macOS the service is an agent of your own.", "Leave out --account.")
    remedy = f"To make one for it, run: sudo useradd --system --home-dir {SYSTEM_HOME} inhouse"
    try:
        if pwd.getpwnam(name).pw_uid == 0:
            raise UsageProblem("The service should not run as root.", remedy)
    except KeyError:
        raise UsageProblem(f"There is no account named {name!r}.", remedy) from None


def _is_local(host: str) -> bool:
    return is_loopback(host) and host not in ("0.0.0.0", "::")
