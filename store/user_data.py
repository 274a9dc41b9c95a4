"""Where the switches and the records of jobs are kept: with ComfyUI's user data, which no one clears."""

import hashlib
import os
from pathlib import Path

from . import state

SETTINGS, JOBS = "settings.json", "jobs"
_NAME = "__accelguard"  # With two underscores it is no user's, and ComfyUI's routes do not serve it.
_PACK = Path(os.path.abspath(__file__)).parent.parent


class UserData:
    def __init__(self) -> None:
        self._joined: Path | None = None

    def join(self, user_directory: str) -> None:
        """Use this ComfyUI's user directory from now on, unless ACCELGUARD_HOME names a folder."""
        folder = Path(os.path.abspath(user_directory), _NAME)
        if state.chosen_home() or folder == self._joined:
            return
        self._joined = folder
        # By this a command finds a user directory that ComfyUI's flags have moved.
        name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
        state.write(state.home() / "users" / f"{name}.json", {"folder": str(folder)})

    def folder(self) -> Path:
        return state.chosen_home() or self._joined or state.home()


def known_folders(user_directory: str | None = None) -> list[Path]:
    """For a program that runs without ComfyUI: those of every ComfyUI that it can find, or of this one."""
    if user_directory:
        return [Path(os.path.abspath(user_directory), _NAME)]
    if chosen := state.chosen_home():
        return [chosen]
    noted = (state.read(path) or {} for path in state.listing(state.home() / "users"))
    found = [Path(str(record.get("folder"))) for record in noted]
    if _PACK.parent.name == "custom_nodes":
        found.insert(0, _PACK.parent.parent / "user" / _NAME)
    found = [*dict.fromkeys(found), state.home()]
    return [folder for folder in found if os.path.isdir(folder / JOBS)] or found[:1]


_own = UserData()
join, folder = _own.join, _own.folder
