"""Trouble that begins in one layer or at a late step, with the real kernel underneath."""

import logging
import random

import pytest
import torch
from torch.overrides import TorchFunctionMode

from accelguard.attention import AttentionGuard, verifier
from accelguard.runtime.guard import GuardError
from support.graphs import distance
from support.sage import faults, inputs, ran, reference, repairs

LAYERS, STEPS = 3, 8


@pytest.fixture(autouse=True)
def no_budget(monkeypatch):
    """Else the clock would choose some of the calls to compare."""
    monkeypatch.setattr("accelguard.runtime.run.BUDGET", 0.0)


def model(attend, x, step, trouble):
    """Hides NaN as Flux does. `trouble(step, layer, q, v)` may change a layer's inputs."""
    for layer in range(LAYERS):
        q, v = trouble(step, layer, x.roll(layer + 1, 2), x.flip(2))
        out = attend(q, x, v).to(x.dtype) / v.abs().max()
        x = x + torch.nan_to_num(out, nan=0.0, posinf=0.0)
    return x


def sample(guard=None, trouble=lambda step, layer, q, v: (q, v)):
    def run():
        x = inputs(64, heads=1)[0]
        for step in range(1, STEPS + 1):
            if guard:
                guard.at_step(step, STEPS)
            x = guard.step(model, guard, x, step, trouble) if guard else model(reference, x, step, trouble)
        return x

    return guard.job(run) if guard else run()


def test_a_healthy_job_is_all_fast(release):
    guard = AttentionGuard("sage")
    assert distance(sample(guard), sample()) < 0.005
    assert ran(guard) == {"sage1": LAYERS * STEPS}
    assert guard.status().state == "working"


def test_v_that_grows_late_is_repaired_and_the_step_redone(release):
    def trouble(step, layer, q, v):
        return (q * 0.01, v.abs() + 3000) if step >= 6 and layer == 1 else (q, v)

    guard = AttentionGuard("sage")
    assert distance(sample(guard, trouble), sample(None, trouble)) < 0.005
    assert ran(guard) == {"sage1": LAYERS * STEPS}
    assert "v-range" in repairs(guard)
    assert guard.status().figures["redone_steps"] == 1


def late_nan():
    """Marks layer 1 from step 6 by its V, so that the spoiled kernel fails on it whenever it is run."""
    state = {"bad": False}

    def trouble(step, layer, q, v):
        state["bad"] = step >= 6 and layer == 1
        return q, v

    return trouble, lambda out, number: out * torch.nan if state["bad"] else out


def test_hidden_nan_costs_only_its_layer_and_is_the_same_every_run(spoil):
    trouble, change = late_nan()
    spoil(change)
    guard = AttentionGuard("sage")
    first = sample(guard, trouble)
    assert distance(first, sample()) < 0.005
    assert ran(guard) == {"sage1": LAYERS * STEPS - 3, "not-finite": 3}
    assert (faults(guard), guard.status().state) == (["attention-wrong-result"], "degraded")
    for _ in range(9):
        assert torch.equal(sample(guard, trouble), first)
    assert torch.equal(sample(AttentionGuard("sage"), trouble), first)


def test_a_finite_error_between_checks_starts_the_job_again(release):
    def trouble(step, layer, q, v):
        if step >= 3 and layer == 2:
            q = q.clone()
            q[..., 0, 0] = 2000
        return q, v

    guard, lax, right = AttentionGuard("sage"), AttentionGuard("sage", tolerance=1e9), sample(None, trouble)
    assert distance(sample(guard, trouble), right) < 0.01 < 0.05 < distance(sample(lax, trouble), right)
    figures = guard.status().figures
    assert figures["restarted"] and figures["repaired_layers"] == 1


def test_a_call_that_follows_a_step_is_verified_although_its_layer_was_expected(spoil):
    state, made = {"bad": False}, inputs(64, heads=1)
    spoil(lambda out, number: out * torch.nan if state["bad"] else out)
    guard = AttentionGuard("sage", verify_every=100)
    for calls in (3, 3, 1):
        guard.step(lambda calls=calls: [guard(*made) for _ in range(calls)])
    state["bad"] = True
    assert distance(guard(*made), reference(*made)) < 0.005
    assert ran(guard) == {"sage1": 7, "not-finite": 1}


def test_calls_that_change_their_order_and_options_between_steps_are_each_served_as_made(release):
    chance, guard = random.Random(0), AttentionGuard("sage", verify_every=100)
    options = ({}, {"scale": 0.3}, {"is_causal": True}, {"attn_mask": torch.arange(128)[None] < 64})
    kinds = [(inputs(128, heads=1), one) for one in options] + [(inputs(64, heads=1), {})]
    for _ in range(4):
        order = chance.choices(kinds, k=5)
        for _ in range(2):  # The second is as expected.
            results = guard.step(lambda order=order: [guard(*made, **one) for made, one in order])
            pairs = zip(results, order, strict=True)
            assert all(distance(out, reference(*made, **one)) < 0.05 for out, (made, one) in pairs)
    assert sum(ran(guard).values()) == 40 and ran(guard)["sage1"] > 20 and faults(guard) == []


def test_verifying_every_step_catches_an_error_of_one_step(spoil):
    spoil(lambda out, number: out * 3 if number in (8, 11, 12) else out)  # step 3, redone and repaired
    guard = AttentionGuard("sage", verify_every=1)
    assert distance(sample(guard), sample()) < 0.005
    assert ran(guard)["wrong-result"] == 6
    assert not guard.status().figures["restarted"]


def test_a_step_cache_that_kept_the_bad_result_starts_the_job_again(spoil):
    trouble, change = late_nan()
    spoil(change)
    guard = AttentionGuard("sage")

    def run():
        x, kept = inputs(64, heads=1)[0], {}

        def cached(x, step):
            if step not in kept:
                kept[step] = model(guard, x, step, trouble)
            return kept[step]

        for step in range(1, STEPS + 1):
            x = guard.step(cached, x, step)
        return x

    assert distance(guard.job(run), sample()) < 0.005
    assert guard.status().figures["restarted"]


def test_a_redone_step_gets_its_inputs_as_they_were(spoil):
    spoil(lambda out, number: out * torch.nan if number == 2 else out)
    guard, (q, k, v) = AttentionGuard("sage"), inputs(64, heads=1)

    def consuming(q, control):
        return guard(q.mul_(0.5), k, v) + control["input"].pop()

    for _ in range(2):
        out = guard.step(consuming, q.clone(), control={"input": [1.0, 2.0]})
    assert guard.status().figures["redone_steps"] == 1
    assert distance(out, reference(q * 0.5, k, v) + 2) < 0.005


def test_nan_in_the_model_is_not_blamed_on_the_kernel(release):
    guard = AttentionGuard("sage", on_failure="stop")
    sample(guard, lambda step, layer, q, v: (q, v * torch.nan if step == 3 and layer == 0 else v))
    assert faults(guard) == ["attention-not-the-cause"]
    assert guard.status().figures["redone_steps"] == 1


def test_stop_ends_the_job_with_the_cause(spoil):
    trouble, change = late_nan()
    spoil(change)
    with pytest.raises(GuardError, match=r"(?s)wrong result.*NaN.*Fix:"):
        sample(AttentionGuard("sage", on_failure="stop"), trouble)


@pytest.mark.parametrize(("first", "last", "fast_steps"), [(3, -1, 6), (1, 2, 2), (2, -2, 6), (20, -1, 0)])
def test_the_range_of_steps(release, first, last, fast_steps):
    guard = AttentionGuard("sage", first_step=first, last_step=last)
    sample(guard)
    assert ran(guard).get("sage1", 0) == LAYERS * fast_steps
    assert ran(guard)["step-range"] == LAYERS * (STEPS - fast_steps)


def raising(error, at):
    def change(out, number):
        if number == at:
            raise error
        return out

    return change


@pytest.mark.parametrize(
    ("error", "code", "found"),
    [
        (RuntimeError("launch refused"), "kernel-error", ["attention-kernel-failed"]),
        (torch.OutOfMemoryError("CUDA out of memory"), "out-of-memory", []),
    ],
)
def test_a_late_exception_costs_one_layer_for_one_job(spoil, error, code, found):
    spoil(raising(error, at=8))
    guard = AttentionGuard("sage")
    assert distance(sample(guard), sample()) < 0.005
    assert (ran(guard)[code], faults(guard)) == (6, found)
    sample(guard)
    assert ran(guard) == {"sage1": LAYERS * STEPS}


class InterruptProcessingException(Exception):
    """ComfyUI 0.3.64's cancel is an ordinary Exception of this name."""


@pytest.mark.parametrize("cancel", [KeyboardInterrupt, InterruptProcessingException])
@pytest.mark.parametrize("at", [1, 8])
def test_a_cancel_goes_through(spoil, cancel, at):
    spoil(raising(cancel(), at))
    guard = AttentionGuard("sage")
    with pytest.raises(cancel):
        sample(guard)
    assert faults(guard) == []


def test_a_lost_context_stops_the_job_and_the_kernel_is_avoided_next_time(spoil, monkeypatch, home):
    monkeypatch.setenv("ACCELGUARD_HOME", str(home))
    # A stand-in for a GPU: only its error can be had here.
    calls = spoil(raising(RuntimeError("CUDA error: an illegal memory access was encountered"), at=5))
    with pytest.raises(GuardError, match="Restart ComfyUI"):
        sample(AttentionGuard("sage"))
    guard = AttentionGuard("sage")
    sample(guard)
    assert (len(calls), faults(guard)) == (5, ["gpu-context-lost"])


def test_a_kernel_that_is_never_right_is_given_up(spoil, monkeypatch):
    monkeypatch.setattr(verifier, "FIRST_CALLS", 3)
    calls = spoil(lambda out, number: out * 2)
    guard, made = AttentionGuard("sage"), inputs(64, heads=1)
    assert all(distance(guard(*made), reference(*made)) < 0.005 for _ in range(6))
    assert len(calls) == 3 * 2  # plain, and conditioned


def test_each_reason_is_logged_once(release, caplog):
    guard = AttentionGuard("sage")
    with caplog.at_level(logging.INFO, "accelguard"):
        for _ in range(3):
            guard.job(lambda: [guard(*inputs(64, keys)) for keys in (77, 77, 90)])
    assert [message.split(": ")[-1] for message in caplog.messages] == [
        "77 keys [key-count]",
        "90 keys [key-count]",
    ]


class Reads(TorchFunctionMode):
    """Counts each read of a tensor's value, which on a GPU is a wait."""

    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.count += func.__name__ in ("item", "tolist", "__bool__", "__float__", "__int__", "cpu", "equal")
        return func(*args, **(kwargs or {}))


def test_settled_steps_read_from_the_device_once_and_write_no_state(release):
    from accelguard.store import state

    def files():
        return {path: path.stat().st_mtime_ns for path in state.home().rglob("*")}

    guard, x, counts = AttentionGuard("sage"), inputs(64, heads=1)[0], []
    for step in range(1, 7):
        # The interpreter reads tensors through their pointers, which this does not count.
        with Reads() as reads:
            guard.step(lambda x: [guard(x, x, x) for _ in range(LAYERS)], x)
        counts.append(reads.count)
        if step == 1:
            before = files()
    assert counts[0] >= LAYERS
    assert counts[1:] == [1] * 5
    assert files() == before
