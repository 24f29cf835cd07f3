"""Putting a bundle's policy in place. This is part of the installer."""

import filecmp
import os
import shlex
import shutil
import tempfile
from pathlib import Path

FOLDER = "policy"


def put_in_place(policy: Path, target: Path) -> str:
    """Copy the policy to `target`, and return what to tell the user. One that is there already is never replaced."""
    copy = f"sudo cp -R {shlex.quote(str(policy))} {target} && sudo chmod -R a+rX {target}"
    if os.path.lexists(target):
        if _is_same(policy, target):
            return f"The bundle's policy is in force in {target}."
        return f"The bundle's policy is NOT in force: {target} differs. Move that away, then run: {copy}"
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as draft:  # Half a policy must never be in force.
            shutil.copytree(policy, Path(draft, FOLDER)).rename(target)
    except OSError:
        return f"The bundle's policy is NOT in force yet. To put it in place, run: {copy}"
    return f"The bundle's policy is now in force in {target}."


def _is_same(one: Path, other: Path) -> bool:
    names = {str(file.relative_to(top)) for top in (one, other) for file in top.rglob("*") if os.path.isfile(file)}
    same, _, _ = filecmp.cmpfiles(one, other, names, shallow=False)
    return len(same) == len(names)
