"""The user's switches. An environment variable wins over the stored value."""

import os

from . import state, user_data

GUARDS = ("attention", "compile", "vae")  # each gives its guard to every model
OF_A_JOB = ("shield", *GUARDS)  # A job keeps these as they were when it was queued.
DEFAULTS = {"enabled": True, "shield": True, **dict.fromkeys(GUARDS, False), "resume": True, "restart": False}
EVERYWHERE = "ACCELGUARD_EVERYWHERE"


def read() -> dict[str, bool]:
    return _stored() | fixed()


def in_force(of_a_job: dict[str, bool] | None = None) -> dict[str, bool]:
    on = read() | (of_a_job or {})
    return on if on["enabled"] else dict.fromkeys(on, False)


def change(**switches: bool) -> bool:
    """False if the change could not be saved, and so lasts only as long as this process."""
    return state.keep(user_data.folder() / user_data.SETTINGS, _stored() | switches)


def variable(switch: str) -> str:
    return EVERYWHERE if switch in GUARDS else f"ACCELGUARD_{switch.upper()}"


def fixed() -> dict[str, bool]:
    """Those that the environment decides."""
    return {
        name: name in words if name in GUARDS else words[0] not in ("0", "off", "false", "no")
        for name in DEFAULTS
        if (words := _words(variable(name)))
    }


def unknown_words() -> list[str]:
    return [word for word in _words(EVERYWHERE) if word not in (*GUARDS, "0", "none", "off")]


def _stored() -> dict[str, bool]:
    record = state.read(user_data.folder() / user_data.SETTINGS) or {}
    return {name: record[name] if type(record.get(name)) is bool else on for name, on in DEFAULTS.items()}


def _words(name: str) -> list[str]:
    """Command Prompt's `set` keeps quotes and trailing spaces."""
    return os.environ.get(name, "").lower().replace('"', " ").replace(",", " ").split()
