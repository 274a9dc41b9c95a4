"""Local errors that one pooled figure would hide, and the healthy errors of trained models."""

import contextlib
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from accelguard.attention import AttentionGuard, op, verify
from accelguard.attention.call import Inputs
from accelguard.attention.defaults import TOLERANCE
from accelguard.runtime import comparing
from accelguard.runtime.host import Host
from support import sage, trained
from support.graphs import distance
from support.sage import faults, inputs, ran, reference

MATH = torch.nn.attention.SDPBackend.MATH


def unbalanced(q, k, v, place, shrink):
    k[(*place, slice(None), 0)] *= 200
    q[(*place, slice(None), 0)] /= 200
    v[place] /= shrink
    return q, k, v


def outliers(q, k, v):
    q[:, :, 700::1024, 3] = 500
    return q, k, v


LOCAL = {
    "one head": lambda: unbalanced(*inputs(128, heads=12), (0, 5), 4),
    "one batch item": lambda: unbalanced(*inputs(128, batch=2), (1, slice(None)), 20),
    "a few blocks of queries": lambda: outliers(*inputs(32760, 64, heads=1)),
}


@pytest.mark.parametrize("name", LOCAL)
def test_a_local_error_of_the_real_kernel_is_found(release, name):
    guard, made = AttentionGuard("sage"), LOCAL[name]()
    assert distance(guard(*made), reference(*made)) < 0.02
    assert (ran(guard), faults(guard)) == ({"sage1": 1}, [])
    assert guard.status().figures["error_before_repair"] > TOLERANCE


def test_every_block_of_queries_in_every_head_is_reached():
    x = Inputs(*inputs(128 * 70 + 5, 8, 8, heads=6, dtype=torch.float32))
    wanted, right = verify.reference(x), reference(x.q, x.k, x.v).float()
    assert verify.error_against(right, wanted) < 1e-5
    for block in range(71):
        out = right.clone()
        out[0, block % 6, 128 * block : 128 * block + 128] += 1
        assert verify.error_against(out, wanted) > TOLERANCE, block


@pytest.mark.parametrize("group", [range(640, 656), range(643, 672, 8)], ids=["a warp", "a thread"])
def test_the_queries_that_share_an_outliers_scale_are_reached(group):
    x = Inputs(*inputs(16384, 8, 8, dtype=torch.float32))
    x.q[0, 1, 651, 2] = 500
    out = reference(x.q, x.k, x.v).float()
    out[0, 1, [row for row in group if row != 651]] += 1
    assert verify.error_against(out, verify.reference(x)) > TOLERANCE


@pytest.mark.parametrize(
    "mask", [None, "causal", (300, 300), (2, 1, 300, 300), (1, 4, 300, 300), (2, 1, 1, 300)]
)
def test_the_reference_honours_masks_and_grouped_keys_in_parts(monkeypatch, mask):
    monkeypatch.setattr(verify, "_MASK_ELEMENTS", 2 * 4 * 300 * 7)
    made = inputs(300, batch=2, heads=4, key_heads=2, dtype=torch.float32)
    bias = torch.randn(mask) if isinstance(mask, tuple) else None
    right = reference(*made, bias, is_causal=mask == "causal", enable_gqa=True)
    assert (
        verify.error_against(right, verify.reference(Inputs(*made, bias, mask == "causal", gqa=True))) < 1e-5
    )


def flops(work):
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(MATH):
        work()
    return counter.get_total_flops()


def test_verifying_a_long_video_is_under_a_hundredth_of_its_attention():
    x, guard = Inputs(*torch.empty(3, 1, 40, 32760, 128, device="meta")), AttentionGuard()
    whole = flops(lambda: guard.exact(x))
    assert 0 < flops(lambda: verify.reference(x)) < 0.01 * whole
    assert 0 < flops(lambda: verify.in_windows(guard.exact, x)) < 0.01 * whole


def test_while_a_graph_is_compared_every_key_and_value_still_counts():
    guard, (q, k, v) = AttentionGuard(), inputs(300, 1000, dtype=torch.float32)

    def windowed(k, v):
        with comparing.comparison():
            return op.attention(guard.handle, q, k, v, torch.zeros(1, 1000), False, None, False, True)

    for row in (0, 333, 999):
        bump = 3.0 * (torch.arange(1000) == row).view(-1, 1)
        assert (
            min(distance(out, windowed(k, v)) for out in (windowed(k + bump, v), windowed(k, v + bump)))
            > 0.01
        )
    assert ran(guard) == {}


class Recording(TorchDispatchMode):
    """As ComfyUI's from 0.35: it knows the tensors that were made while it was not paused."""

    def __init__(self):
        super().__init__()
        self.made, self.on = [], True

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        if self.on and isinstance(out, torch.Tensor) and not func.is_view:
            self.made.append(weakref.ref(out.untyped_storage()))
        return out

    @contextlib.contextmanager
    def pause(self):
        self.on = False
        yield
        self.on = True


def test_nothing_made_in_a_recording_outlives_its_block(spoil, monkeypatch):
    import sageattention

    monkeypatch.setattr(sageattention, "sageattn", lambda q, k, v, **_: reference(q, k, v).half())
    recording, made = Recording(), inputs(64, heads=1)
    guard = AttentionGuard("sage", verify_every=2, host=Host(unrecorded=recording.pause))

    def model():
        with recording:
            guard(*made)
        return [storage for storage in recording.made if storage() is not None]

    assert [guard.step(model) for _ in range(4)] == [[]] * 4
    assert recording.made and ran(guard) == {"sage1": 4}


@pytest.mark.slow
@pytest.mark.parametrize("name", trained.MODELS)
def test_no_healthy_layer_of_a_trained_model_is_refused(release, tmp_path, monkeypatch, name):
    if name == "ddpm":  # Its one head is 256 wide, which the kernel computes but its wrapper refuses.
        core = sage.altered(tmp_path / "sage", "") / "sageattention/core.py"
        core.write_text(core.read_text().replace("[64, 96, 128]", "[64, 96, 128, 256]"))
        sage.use(monkeypatch, tmp_path / "sage")
    guard, calls = AttentionGuard("sage", on_failure="stop"), trained.attention_calls(name)
    calls = [call for call in calls if call[1].shape[2] >= 64]  # Sage 1 declines DDPM's one layer of 16 keys
    for q, k, v, options in calls:
        guard(*(x[:, :, :512].half() for x in (q, k, v)), **options)  # Whisper's 1,500 would take minutes
    assert ran(guard) == {"sage1": len(calls)}
    print(f"{name}: {guard.status().figures['error']:.3f}")  # for the docs
    assert guard.status().figures["error"] < 0.6 * TOLERANCE
