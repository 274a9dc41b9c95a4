"""Sage 1's real Python on the simulated card: bare, under the shield and through the guard."""

import importlib

import pytest
import torch

from accelguard import shield
from accelguard.attention import AttentionGuard, layers, repairs
from accelguard.attention.backends import candidates
from accelguard.attention.call import Device, Inputs, call_of
from accelguard.runtime import child, run
from accelguard.shield.session import session
from support import sage
from support.card import FREE, LARGE, SIZES, Card
from support.comfy import sage_release
from support.sage import ran
from support.shielding import finished

WAN, FLUX = SIZES.values()
SCORES = 2 * 512  # bytes for the extremes of results and of errors, each the smallest block that torch gives


@pytest.fixture(params=FREE)
def card(request, monkeypatch):
    monkeypatch.setattr(child.Child, "call", lambda *_: child.Outcome("ok", {}))  # None can reach the card.
    with torch.inference_mode(), Card(free=request.param) as made:
        yield made


@pytest.fixture
def library(monkeypatch):
    sage.use(monkeypatch, sage_release("1.0.6"))
    shield.enable()
    yield importlib.import_module("sageattention")
    shield.finish()
    shield.disable()
    sage.forget_sage()
    session.originals.clear()


def made(card, tokens, heads, size):
    return [card.tensor(1, heads, tokens, size) for _ in range(3)]


def metered(card, work, *arguments):
    with card.meter() as reading:
        work(*arguments)
    return reading


def test_the_meter_sees_a_copy_a_wait_a_launch_and_a_full_card(library, card):
    q, k, v = made(card, *WAN)
    reading = metered(card, lambda: (q.clone(), q.transpose(1, 2), bool(q.any()), q[0, 0, 0].cpu()))
    assert (reading.copies, reading.syncs) == (1, 2) and 0 <= reading.peak - 774_144_000 < LARGE
    assert (reading.stalls, reading.fetched) == (1, 256)  # The second read found the queue empty.
    assert metered(card, lambda: (q[0, 0].sum(0) * torch.ones(128).to(q.device)).tolist()).stalls == 2
    assert metered(card, library.sageattn.accelguard_original, q, k, v).launches == 3
    card.limit = card.held + card.free
    with pytest.raises(torch.OutOfMemoryError):
        k.clone()


@pytest.mark.parametrize("size", SIZES)
def test_a_shielded_call_fits_where_only_the_bare_one_does(library, card, monkeypatch, size):
    monkeypatch.setattr(layers, "FIRST_CALLS", 1)
    inputs = made(card, *SIZES[size])
    bare = metered(card, library.sageattn.accelguard_original, *inputs)
    card.limit = card.held + bare.peak + SCORES
    readings = [metered(card, library.sageattn, *inputs) for _ in range(6)]
    assert {(one.syncs, one.copies, one.launches) for one in readings[2:]} == {
        (0, bare.copies, bare.launches)
    }
    guard = finished()
    assert (ran(guard), guard.status().figures["unverified_calls"]) == ({"sage1": 6}, 0)


@pytest.mark.parametrize(("size", "compared"), [(WAN, True), (FLUX, False)], ids=["long", "short"])
def test_a_long_call_is_compared_and_a_short_one_watched(library, card, monkeypatch, size, compared):
    monkeypatch.setattr(run, "BUDGET", 0.0)
    guard, inputs = AttentionGuard("sage", verify_every=100), made(card, *size)
    for _ in range(2):  # The first is verified, and the second makes the slots.
        guard.step(guard, *inputs)
    bare = metered(card, library.sageattn.accelguard_original, *inputs)
    for _ in range(3):
        with card.meter() as step:
            inside = guard.step(lambda: metered(card, guard, *inputs))
        assert (inside.syncs, step.syncs) == (0, 1)
        assert (inside.operations > bare.operations + 10) == compared
    assert ran(guard) == {"sage1": 5}


def test_the_shield_holds_no_input_after_a_call(library, card):
    for _ in range(2):
        library.sageattn(*made(card, *WAN))
        assert card.held <= SCORES


def test_a_conditioned_video_call_holds_no_second_q_and_k(library, card):
    (kernel,), x = candidates("sage1"), Inputs(*made(card, *WAN))
    attend, _ = repairs.repaired(kernel, call_of(x), Device.of(x.q.device), x.q.dtype, conditioned=True)
    bare, ours = metered(card, library.sageattn.accelguard_original, x.q, x.k, x.v), metered(card, attend, x)
    assert ours.peak <= bare.peak and ours.syncs == 0
