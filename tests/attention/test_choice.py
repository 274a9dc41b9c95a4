"""Which kernel is chosen, and what happens when Sage is missing or broken."""

import subprocess
import sys
import textwrap
import time

import psutil
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from accelguard.attention import AttentionGuard
from accelguard.attention.backends import pytorch
from accelguard.runtime import child
from accelguard.runtime.guard import Guard, GuardError
from accelguard.runtime.host import Host
from accelguard.runtime.path import FastPath, TrialPlan
from accelguard.store import forget_all
from accelguard.store.verdicts import Subject
from support import sage
from support.comfy import SUPPORT
from support.graphs import distance
from support.sage import faults, inputs, ran


def unpatched(guard):
    made = inputs(128)
    return torch.equal(guard(*made), scaled_dot_product_attention(*made))


@pytest.mark.parametrize("kernel", ["auto", "sage", "sage1"])
def test_with_no_gpu_the_result_is_pytorchs(release, monkeypatch, kernel):
    monkeypatch.delenv("TRITON_INTERPRET")
    guard = AttentionGuard(kernel)
    assert unpatched(guard)
    assert guard.status().summary == "1 exact calls: no GPU"


@pytest.mark.parametrize("kernel", ["auto", "sage"])
def test_with_sage_missing_the_result_is_pytorchs(monkeypatch, kernel):
    monkeypatch.setitem(sys.modules, "sageattention", None)
    guard = AttentionGuard(kernel)
    assert unpatched(guard)
    assert guard.status().summary == "1 exact calls: SageAttention is not installed"


def test_stop_refuses_to_go_on_without_the_named_kernel(monkeypatch):
    monkeypatch.setitem(sys.modules, "sageattention", None)
    with pytest.raises(GuardError, match="sage-missing"):
        unpatched(AttentionGuard("sage", on_failure="stop"))


def test_a_sage_2_kernel_on_sage_1_names_the_version(release):
    guard = AttentionGuard("sage2_fp16_triton")
    assert unpatched(guard)
    assert (ran(guard), faults(guard)) == ({"library-version": 1}, ["attention-unavailable"])


BROKEN = {
    "aborts": ("import os\ndef sageattn(*a, **k): os.abort()", "native-crash"),
    "crashes on import": ("import ctypes; ctypes.string_at(0)", "native-crash"),
    "cannot be imported": (
        "raise ImportError('DLL load failed while importing _fused: The module was not found')",
        "sage-abi-mismatch",
    ),
    "returns rubbish": ("import torch\ndef sageattn(q, *a, **k): return q * 1", "attention-kernel-failed"),
}


@pytest.mark.slow
@pytest.mark.parametrize("how", BROKEN)
def test_a_broken_kernel_never_runs_in_this_process(tmp_path, monkeypatch, how):
    code, fault = BROKEN[how]
    sage.use(monkeypatch, sage.altered(tmp_path / "sage", code))
    guard = AttentionGuard("sage")
    assert unpatched(guard)
    assert (ran(guard), faults(guard)) == ({"probe-failed": 1}, [fault])
    assert "sageattention" not in sys.modules


@pytest.mark.slow
def test_a_kernel_that_hangs_is_ended(tmp_path, monkeypatch):
    sage.use(monkeypatch, sage.altered(tmp_path / "sage", "import time; time.sleep(600)"))
    monkeypatch.setenv("ACCELGUARD_PROBE_TIMEOUT", "5")
    before, guard = psutil.Process().children(), AttentionGuard("sage")
    assert unpatched(guard)
    assert faults(guard) == ["probe-hung"]
    assert psutil.Process().children() == before


@pytest.mark.slow
def test_a_failure_is_remembered_until_a_reset_or_a_new_build(tmp_path, monkeypatch):
    folder = sage.altered(tmp_path / "sage", "import os; os.abort()")
    sage.use(monkeypatch, folder)
    trials, call = [], child.Child.call
    monkeypatch.setattr(child.Child, "call", lambda *args, **more: trials.append(args) or call(*args, **more))
    assert unpatched(AttentionGuard("sage")) and unpatched(AttentionGuard("sage"))
    assert len(trials) == 1
    forget_all()
    assert unpatched(AttentionGuard("sage"))
    assert len(trials) == 2
    entry = folder / "sageattention/__init__.py"
    entry.write_text(entry.read_text().replace("os.abort()", ""))  # mended, with the same version number
    guard = AttentionGuard("sage")
    guard(*inputs(128))
    assert ran(guard) == {"sage1": 1}


@pytest.mark.slow
def test_a_dtype_that_fails_its_trial_is_cast_to_one_that_works(tmp_path, monkeypatch):
    code = """
        import torch
        _real = sageattn
        def sageattn(q, *args, **kwargs):
            assert q.dtype != torch.bfloat16, "Feature 'cvt.bf16.f32' requires .target sm_80 or higher"
            return _real(q, *args, **kwargs)
    """
    sage.use(monkeypatch, sage.altered(tmp_path / "sage", code))
    guard = AttentionGuard("sage")
    assert guard(*inputs(128, dtype=torch.bfloat16)).dtype == torch.bfloat16
    assert ran(guard) == {"sage1": 1}


def test_auto_measures_and_leaves_a_slower_kernel_alone(release):
    guard = AttentionGuard()
    assert unpatched(guard)
    assert ran(guard) == {"not-faster": 1}


def slow_exact(*args):
    """A stand-in for a GPU, on which exact attention is the slower."""
    time.sleep(0.6)
    return pytorch.exact(*args)


def test_auto_takes_a_faster_kernel_and_keeps_to_its_choice(release):
    made = inputs(64, heads=1)
    first, second = AttentionGuard(exact=slow_exact), AttentionGuard()
    assert torch.equal(first(*made), second(*made))
    assert ran(first) == ran(second) == {"sage1": 1}
    figures = first.status().figures
    assert figures["kernel_seconds"] < 0.6 <= figures["exact_seconds"]


@pytest.mark.parametrize("family", ["cogvideox-1.5", "wan-fp8"])
def test_reported_trouble_buys_verification_and_costs_no_speed(spoil, monkeypatch, home, family):
    """An exact back end that is a little faster than the plain path must not win over a far faster Sage."""
    backend, made = pytorch.CuDnn(), inputs(64, heads=1, size=32)
    backend.runs_on = lambda device: True
    backend.load = lambda *_: lambda x: time.sleep(0.4) or pytorch.exact(x)
    monkeypatch.setattr(pytorch, "CuDnn", lambda: backend)
    guard, gains = AttentionGuard(family=family, exact=slow_exact, verify_every=100), [1]
    spoil(lambda out, number: out * gains[-1])
    guard.step(guard, *made)
    assert ran(guard) == {"sage1": 1}
    assert "Verified on every step: known trouble with" in guard.status().summary
    gains.append(2)
    assert distance(guard.step(guard, *made), sage.reference(*made)) < 0.005
    assert faults(guard) == ["attention-wrong-result"]


def test_the_exact_path_is_exact_where_a_pack_has_put_sage_in_pytorchs_place(release):
    script = """
        import torch, sageattention
        real = torch.nn.functional.scaled_dot_product_attention
        torch.nn.functional.scaled_dot_product_attention = sageattention.sageattn
        from accelguard.attention import AttentionGuard
        q, k, v = torch.randn(3, 1, 1, 77, 64).half()
        assert torch.equal(AttentionGuard("pytorch")(q, k, v), real(q, k, v))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=SUPPORT, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("bad", "keys"), [("% 64", 127), ("> 1024", 1088)])
def test_the_trial_finds_a_kernel_that_fails_at_some_key_counts(tmp_path, monkeypatch, bad, keys):
    code = f"""
        _real = sageattn
        def sageattn(q, k, *args, **kwargs):
            return _real(q, k, *args, **kwargs) * (float("nan") if k.shape[2] {bad} else 1)
    """
    sage.use(monkeypatch, sage.altered(tmp_path / "sage", code))
    guard = AttentionGuard("sage")
    guard(*inputs(64))
    assert faults(guard) == []
    guard(*inputs(64, keys))
    assert (ran(guard), faults(guard)) == ({"sage1": 1, "probe-failed": 1}, ["attention-kernel-failed"])


def test_room_is_made_before_a_trial_on_a_gpu_and_only_then():
    asked = []
    guard = Guard(host=Host(make_room=lambda device, size: asked.append((str(device), size))))
    trial = TrialPlan("tests.runtime.trials:identity", {}, 60, room_on=torch.device("cuda:1"))
    for _ in range(2):
        guard.admit(FastPath(Subject("a", "b", "c"), "compile-failed"), trial)
    assert asked == [("cuda:1", 2**30)]


def test_the_tolerance_is_the_users(release):
    guard = AttentionGuard("sage", tolerance=0.001)
    assert unpatched(guard)
    assert ran(guard) == {"wrong-result": 1}


def test_the_guard_can_stand_in_for_pytorchs_function(release, monkeypatch):
    guard = AttentionGuard("sage")
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", guard)
    for keys in (128, 77):
        torch.nn.functional.scaled_dot_product_attention(*inputs(128, keys))
    assert ran(guard) == {"sage1": 1, "key-count": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "sage9"},
        {"on_failure": "ignore"},
        {"tolerance": 0},
        {"tolerance": float("nan")},
        {"first_step": 0},
        {"first_step": 5, "last_step": 2},
        {"verify_every": 0},
        {"family": "unknown"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=r"must be|no range"):
        AttentionGuard(**options)
