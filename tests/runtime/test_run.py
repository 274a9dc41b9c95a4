"""The one schedule of comparisons, and going back over a wrong result, with no kernel underneath."""

import math
import threading
from types import SimpleNamespace

import pytest
import torch

from accelguard.runtime import run as runs
from accelguard.runtime.guard import Guard, GuardError
from accelguard.runtime.path import FastPath
from accelguard.store.verdicts import Subject

LIMIT = 0.1


@pytest.fixture
def guard():
    return Guard()


def place_of(guard, cost=math.inf):
    place = runs.Place(guard)
    place.path, place.cost = FastPath(Subject("test", "", "A path"), "attention-kernel-failed"), cost
    return place


def watch(place, value, limit=math.inf):
    run, host = place.guard.run, place.guard.host
    run.watch(place, [run.extremes.note(torch.tensor(value), host.unrecorded)], limit)


@pytest.mark.parametrize(("cost", "share"), [(1e-4, 1.0), (2e-3, 0.1), (2e-2, 0.01)])
def test_short_calls_are_compared_for_2_percent_of_a_step(guard, monkeypatch, cost, share):
    clock, run, compared = SimpleNamespace(now=1.0), guard.run, []
    monkeypatch.setattr(runs, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    places = [place_of(guard, cost) for _ in range(100)]

    def step():
        for number, place in enumerate(places):
            clock.now += 0.01
            compared.extend([number] * run.is_due(place))
            watch(place, 0.0)
        run.read()

    for _ in range(2):
        run.step(step)
    compared.clear()
    for _ in range(100):
        run.step(step)
    assert len(compared) == pytest.approx(share * 10_000, rel=0.05)
    assert len(set(compared)) >= 60  # They are spread over the layers.


def test_every_call_of_the_last_step_is_compared(guard):
    place = place_of(guard)
    for number in (1, 2, 3):
        guard.run.at_step(number, 3)
        assert guard.run.is_due(place) == (number == 3)


@pytest.mark.parametrize(
    ("scores", "passes"),
    [
        ([0.0, 0.0, 0.5], [1, 2, 3, 3]),
        ([0.0, None, 0.5], [1, 2, 3, 1, 2, 3]),
        ([0.0, None, math.nan], [1, 2, 3, 3]),
    ],
    ids=["after a good comparison", "after an uncompared step", "NaN, for which every step is watched"],
)
def test_a_failed_check_goes_back_to_the_last_good_one(guard, scores, passes):
    run, place, seen = guard.run, place_of(guard), []

    def step(number):
        seen.append(number)
        score = 0.0 if run.waits_for(guard) else scores[number - 1]
        watch(place, score or 0.0, math.inf if score is None else LIMIT)
        run.read()

    run.repeat(lambda: [run.step(lambda number=number: step(number)) for number in (1, 2, 3)])
    assert seen == passes


def test_work_that_is_never_right_stops_after_three_tries_from_one_random_state(guard):
    place, drawn = place_of(guard), []

    def work():
        drawn.append(float(torch.rand(())))
        watch(place, 1.0, LIMIT)

    with pytest.raises(GuardError, match="shield-found-late"):
        guard.run.repeat(work)
    assert drawn == drawn[:1] * 3


def test_a_wrong_result_in_another_thread_is_not_lost(guard):
    place, tries = place_of(guard), []

    def work():
        tries.append(None)
        if len(tries) == 1:
            thread = threading.Thread(target=guard.run.discard, args=(place, "wrong"))
            thread.start()
            thread.join()
        return len(tries)

    assert guard.run.repeat(work) == 2
