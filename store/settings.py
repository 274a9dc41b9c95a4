"""The user's switches. An environment variable wins over the stored value."""

import os

from . import state, user_data

GUARDS = ("attention", "compile", "vae")  # each gives its guard to every model
_DEFAULTS = {"shield": True, **dict.fromkeys(GUARDS, False)}
SHIELD, EVERYWHERE = "ACCELGUARD_SHIELD", "ACCELGUARD_EVERYWHERE"


def read() -> dict[str, bool]:
    return _stored() | fixed()


def change(**switches: bool) -> bool:
    """False if the change could not be saved, and so lasts only as long as this process."""
    return state.keep(user_data.folder() / user_data.SETTINGS, _stored() | switches)


def fixed() -> dict[str, bool]:
    """Those that the environment decides."""
    shield, everywhere = _words(SHIELD), _words(EVERYWHERE)
    found = {"shield": shield[0] not in ("0", "off", "false", "no")} if shield else {}
    return found | {name: name in everywhere for name in GUARDS if everywhere}


def unknown_words() -> list[str]:
    return [word for word in _words(EVERYWHERE) if word not in (*GUARDS, "0", "none", "off")]


def _stored() -> dict[str, bool]:
    record = state.read(user_data.folder() / user_data.SETTINGS) or {}
    return {name: record[name] if type(record.get(name)) is bool else on for name, on in _DEFAULTS.items()}


def _words(variable: str) -> list[str]:
    """Command Prompt's `set` keeps quotes and trailing spaces."""
    return os.environ.get(variable, "").lower().replace('"', " ").replace(",", " ").split()
