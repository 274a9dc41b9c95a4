"""The one catalogue of faults. Standard library only."""

from .catalogue import CATALOGUE, finding
from .errors import InputError, describe, is_cancel, is_out_of_memory
from .exits import decode_exit
from .machine import Machine
from .messages import Message, join, say
from .recognise import recognise
from .records import Fault, Finding, Severity, Verdict

__all__ = [
    "CATALOGUE",
    "Fault",
    "Finding",
    "InputError",
    "Machine",
    "Message",
    "Severity",
    "Verdict",
    "decode_exit",
    "describe",
    "finding",
    "is_cancel",
    "is_out_of_memory",
    "join",
    "recognise",
    "say",
]
