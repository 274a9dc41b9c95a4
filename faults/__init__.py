"""The one catalogue of faults. Standard library only."""

from .catalogue import CATALOGUE, finding
from .errors import InputError, describe
from .exits import decode_exit
from .machine import Machine
from .messages import Message, join, say
from .recognise import recognise
from .records import Finding, Severity, Verdict
