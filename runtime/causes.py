"""Turn an exception or a failed trial into a fault of the catalogue, with its evidence."""

import re

from ..faults import Verdict, errors, recognise
from ..faults.exits import decode_exit
from .child import RUNNING, Outcome

_CRASHES = ("native-crash", "stack-overflow-crash")
_COMPILER_ERROR = re.compile(r"^[^\n]{0,200}\berror(?: [A-Z]+\d+)?: [^\n]{1,200}", re.MULTILINE)


def of_error(error: BaseException, default: str) -> Verdict:
    return _named(errors.describe(error), errors.headline(error), default)


def of_outcome(outcome: Outcome, default: str) -> Verdict:
    """`default` is the fault id for an error that the catalogue does not recognise."""
    verdict = _cause(outcome, default)
    if RUNNING not in outcome.output:
        return verdict
    part = outcome.output.rpartition(RUNNING)[2].partition("\n")[0].strip()
    return Verdict(verdict.fault, f"{verdict.evidence} It was running {part}.")


def _cause(outcome: Outcome, default: str) -> Verdict:
    if outcome.status == "hung":
        return Verdict("probe-hung", outcome.error)
    if outcome.status == "crashed":
        ended = decode_exit(outcome.exit_code or 0) or Verdict("native-crash", outcome.error)
        # What the child printed may name the cause; of the kind of crash, its exit status knows best.
        printed = [seen for seen in recognise(outcome.output, by_layer=False) if seen.fault not in _CRASHES]
        if printed and ended.fault in _CRASHES:
            return Verdict(printed[0].fault, f"{printed[0].evidence}\n{ended.evidence}")
        # A library that cannot have the device may say so and abort.
        passing = [line.strip() for line in outcome.output.splitlines() if errors.may_pass(line)]
        return Verdict(ended.fault, "\n".join([*passing[-1:], ended.evidence])[-1000:])
    return _named(outcome.output, outcome.error, default)


def _named(text: str, headline: str, default: str) -> Verdict:
    matches = recognise(text, by_layer=False)
    # A compiler that `subprocess` ran writes to standard error, and the exception does not hold that.
    printed = _COMPILER_ERROR.findall(text)[:1] if "CalledProcessError" in headline else []
    evidence = errors.without_command(matches[0].evidence) if matches else ""
    for line in (*printed, headline):
        evidence += "" if line.strip() in evidence else f"\n{line}"
    return Verdict(matches[0].fault if matches else default, evidence.strip())
