"""The one catalogue of faults. Standard library only."""

from .catalogue import CATALOGUE, finding
from .errors import InputError, describe, users_file
from .exits import decode_exit
from .machine import Machine
from .messages import Message, join, lines_of, rewritten, say, with_ids
from .recognise import recognise
from .records import SEVERITIES, Finding, Severity, Verdict
