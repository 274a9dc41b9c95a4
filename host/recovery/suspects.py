"""How a job's process died, and what the resumed job leaves out because of that."""

import re
import time

from ...faults import Verdict, join, say
from ...runtime.job import ACCELERATORS
from ...store import exit_evidence, killers, typed
from ...store.queue import Death, Event, KeptJob, Progress
from ...store.verdicts import CONTEXT_LOST
from ..jobs.prompts import Prompt
from ..jobs.remarks import Recovery
from . import remembered, saves
from .cures import AFTER_A_CRASH, CURES

_CRASHES = ("native-crash", "stack-overflow-crash")
_IN_THE_TRACE = {
    "attention": r"sageatt|flash_attn|xformers|sage_attention|sol_attn|_qattn",
    "compile": r"torchinductor|_inductor|[\\/]compiled[\\/]",
}


def close_attempt(kept: KeptJob) -> Death | None:
    """At a start, of a job that was running."""
    progress, until = kept.progress(), kept.last_alive()
    if progress.running is None:
        return None
    boot = typed.read(exit_evidence.Boot, progress.running) or exit_evidence.boot_now()
    cause = exit_evidence.judge(exit_evidence.marks(kept.folder), boot)
    if exit_evidence.OUT_OF_RAM in cause.evidence:
        cause = Verdict("ram-exhausted", cause.evidence)
    elif cause.fault != exit_evidence.STOPPED and (
        event := killers.driver_reset(until, min(until + 900, time.time()))
    ):
        cause = Verdict("gpu-watchdog-timeout", f"Windows recorded a reset of the driver ({event}).")
    death = Death(progress.place, cause.fault, cause.evidence, progress.using)
    kept.log(Event(death=death, files=saves.of_interrupted(progress.saves, until)))
    kept.close()
    exit_evidence.clear_marks(kept.folder)
    return death


def died_twice(progress: Progress) -> bool:
    """In the same node and step. Being told to stop is no death of the job's."""
    ways = [(one.place, one.fault) for one in progress.deaths if one.fault != exit_evidence.STOPPED]
    return len(ways) > 1 and ways[-1] in ways[:-1]


class Avoidance:
    """A plain kill or a power cut has no suspect, so such a job goes on just as it was."""

    def __init__(self, progress: Progress) -> None:
        self._deaths = progress.deaths
        self.guards: set[str] = set()
        self.cures: dict[str, tuple[str, ...]] = {}  # by fault
        for death in progress.deaths:
            named = {name for name, words in _IN_THE_TRACE.items() if re.search(words, death.evidence, re.I)}
            using = set(death.using).intersection(ACCELERATORS)
            # A GPU reports its fault late, so then the trace tells nothing.
            if death.fault in CONTEXT_LOST or (death.fault in _CRASHES and "Aborted" in death.evidence):
                named = named or using
            self.guards |= named
            if death.fault in (*_CRASHES, *CONTEXT_LOST, "ram-exhausted") and not named:
                self.cures[death.fault] = AFTER_A_CRASH

    def apply(self, job: Prompt) -> None:
        job.without |= self.guards
        lasting = remembered.lasting() if job.on["shield"] else set()
        remembered.set_flags(lasting | {name for names in self.cures.values() for name in names})

    def passed(self, place_node: str) -> None:
        """A node has finished. If the job died in it, its suspects were the right ones."""
        if not (self._deaths and self._deaths[-1].place.node == place_node):
            return
        used = [name for name in AFTER_A_CRASH if self.cures and name in remembered.in_force()]
        for fault in self.cures if used else ():
            remembered.remember(fault, used)
        left_out = [
            say("resume.no-attention" if name == "attention" else "resume.no-compile")
            for name in sorted(self.guards)
        ]
        changes = join(", ", [*left_out, *(CURES[name].done for name in used)])
        Recovery().tell(
            say("resume.avoided", changes=changes) if changes else say("resume.passed"), rescues=1
        )
        self._deaths = []
