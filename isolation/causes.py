"""Turn an exception or a failed probe into a fault of the catalogue, with its evidence."""

from ..faults import errors, recognise
from .child import Outcome
from .verdicts import Verdict

# After these, no work on the GPU can succeed until the process is restarted.
CONTEXT_LOST = ("gpu-context-lost", "gpu-watchdog-timeout")


def of_error(error: BaseException, default: str) -> Verdict:
    return _named(errors.describe(error), errors.headline(error), default)


def of_outcome(outcome: Outcome, default: str) -> Verdict:
    """`default` is the fault id for an error that the catalogue does not recognise."""
    if outcome.status == "hung":
        return Verdict("probe-hung", outcome.error)
    if outcome.status == "crashed":
        return _named(f"{outcome.output}\n{outcome.error}", outcome.error, "native-crash")
    return _named(outcome.output, outcome.error, default)


def _named(text: str, headline: str, default: str) -> Verdict:
    matches = recognise(text)
    if not matches:
        return Verdict(default, headline)
    fault, evidence = matches[0]
    return Verdict(fault, evidence if headline in evidence else f"{evidence}\n{headline}")
