"""The life cycle, as a new guard meets it."""

import threading

import pytest

from accelguard.runtime.guard import Guard, GuardError
from accelguard.runtime.host import Host
from accelguard.runtime.job import Job, Usage
from accelguard.runtime.path import Failure, FastPath, TrialPlan, WrongResultError
from accelguard.runtime.swapping import swapped
from accelguard.store.verdicts import Subject, Verdict


class Results(Usage):
    results = 0
    in_use = property(lambda self: self.results > 0)

    def figures(self):
        return {"results": self.results}


class Doubler(Guard):
    """All that a guard has to write."""

    name, new_usage = "doubler", Results
    trial = TrialPlan("tests.runtime.trials:echo", {"value": 1}, 60)

    def double(self, x, fast):
        def verified():
            if (result := fast(x)) != x + x:
                raise WrongResultError(Verdict("compile-wrong-result", f"{result} for {x}"))
            self.usage.results += 1
            return result

        with self.running():
            self.path = FastPath(Subject("test/double", "here", "Doubling"), "compile-failed")
            if (verdict := self.admit(self.path, self.trial)).fault:
                self.give_up(self.path, verdict)
            elif isinstance(outcome := self.run_path(self.path, verified, size=x), Failure):
                self.give_up(self.path, outcome.verdict, remember=not outcome.out_of_memory)
            else:
                return outcome
            return x + x


def test_a_small_class_gets_the_trial_the_fallback_the_memory_and_the_report():
    told, job = [], Job()
    guard = Doubler(host=Host(told.append, job=lambda: job))
    assert (guard.double(2, lambda x: 2 * x), guard.path.state, told[-1].state) == (4, "in use", "working")
    assert "separate process" in told[0].summary

    assert (guard.double(3, lambda x: x * x), guard.path.state, job.state) == (6, "given up", "degraded")
    assert told[-1].figures["results"] == 1 and told[-1].figures["trial_seconds"] > 0
    assert [(found.id, found.remembered) for found in told[-1].findings] == [("compile-wrong-result", 0)]

    later = Doubler()
    assert later.double(4, lambda x: pytest.fail("it is given up")) == 8
    assert later.status().state == "off" and "Remembered from" in later.status().summary
    with pytest.raises(GuardError, match="compile-wrong-result"):
        Doubler("stop").double(4, None)


def test_running_out_of_memory_is_not_remembered_and_a_cancel_is_not_swallowed():
    def raising(error):
        def fast(x):
            raise error

        return fast

    guard = Doubler()
    assert guard.double(2, raising(MemoryError())) == 4
    with pytest.raises(KeyboardInterrupt):
        guard.double(2, raising(KeyboardInterrupt()))
    assert (guard.status().ending, guard.status().summary) == ("cancelled", "The job was cancelled.")
    assert (guard.double(2, lambda x: 2 * x), guard.status().state) == (4, "working")


def test_swaps_that_overlap_in_two_threads_put_the_first_value_back():
    entries, inside, leave = {"name": "own"}, threading.Event(), threading.Event()

    def first():
        with swapped([(entries, "name", "first"), (entries, "new", 1)]):
            inside.set()
            leave.wait()

    (thread := threading.Thread(target=first)).start()
    inside.wait()
    with swapped([(entries, "name", "second"), (entries, "new", 2)]):
        leave.set()
        thread.join()
        assert entries == {"name": "second", "new": 2}
    assert entries == {"name": "own"}
