"""Find the catalogue's faults in a log or an error message."""

import re
from typing import NamedTuple

from .catalogue import CATALOGUE


class Match(NamedTuple):
    id: str
    evidence: str


def recognise(text: str) -> list[Match]:
    """The faults that `text` shows, the main cause first."""
    hits = ((fault.id, re.search(sign, text)) for fault in CATALOGUE.values() for sign in fault.signs)
    return [Match(fault_id, hit.group()) for fault_id, hit in hits if hit]
