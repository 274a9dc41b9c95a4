"""The one catalogue of faults. Standard library only."""

from .catalogue import CATALOGUE, finding
from .errors import InputError, describe, is_cancel, is_out_of_memory
from .exits import Exit, decode_exit
from .machine import Machine
from .messages import Message, join, say
from .recognise import Match, recognise
from .records import Fault, Finding, Severity

__all__ = [
    "CATALOGUE",
    "Exit",
    "Fault",
    "Finding",
    "InputError",
    "Machine",
    "Match",
    "Message",
    "Severity",
    "decode_exit",
    "describe",
    "finding",
    "is_cancel",
    "is_out_of_memory",
    "join",
    "recognise",
    "say",
]
