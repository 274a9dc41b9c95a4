"""Guards around other code's calls to fast attention and torch.compile. Importing this imports no torch."""

import sys

from ..runtime.status import Status
from . import imports, wrappers
from .libraries import LIBRARIES
from .session import session

__all__ = ["disable", "enable", "finish", "is_on"]


def enable() -> None:
    """Call it before the code that imports such a library, or compiles. It turns no acceleration on."""
    session.on = True
    wrappers.follow_packs()
    for name in LIBRARIES:
        imports.around(name, wrappers.on_import)
        if name in sys.modules:
            wrappers.wrap(sys.modules[name])


def disable() -> None:
    """Put the libraries' own functions back. Ours, where code has kept them, pass each call straight on."""
    session.on = False
    wrappers.follow_packs()
    for name in LIBRARIES:
        imports.around(name, None)
        if name in sys.modules:
            wrappers.unwrap(sys.modules[name])


def is_on() -> bool:
    return session.on


def finish() -> list[Status]:
    """End the run: read the checks that are still on the device, and tell what each guard did."""
    return session.finish()
