"""Another pack's own `from sageattention import sageattn`, with the real kernels."""

import importlib.util
import inspect
import os
import subprocess
import sys

import pytest
import torch

from accelguard import shield
from accelguard.attention import AttentionGuard, layers, selection, verify
from accelguard.runtime import background, run
from accelguard.runtime.guard import GuardError
from accelguard.shield import wrappers
from accelguard.shield.session import session
from support import sage
from support.graphs import distance
from support.hazards import DECLINED, INT8_ERROR, REPAIRED, heads_last
from support.sage import faults, inputs, ran, reference, repairs
from support.shielding import bare, finished, served

RELEASES = pytest.mark.parametrize("library", ["1.0.3", "1.0.5", "1.0.6"], indirect=True)


@RELEASES
@pytest.mark.parametrize("name", REPAIRED | DECLINED)
def test_a_hazard_gives_the_right_result(library, name):
    make, code = (REPAIRED | DECLINED)[name]
    q, k, v, options = make()
    before = [tensor.clone() for tensor in (q, k, v)]
    out, expected = library.sageattn(q, k, v, **options), reference(*before, **options)
    assert (type(out), out.dtype, out.shape) == (torch.Tensor, q.dtype, expected.shape)
    assert distance(out, expected) < INT8_ERROR
    assert all(map(torch.equal, (q, k, v), before))
    guard = finished()
    assert ran(guard) == {"sage1" if name in REPAIRED else code: 1}
    assert "shield-failed" not in faults(guard)


@pytest.mark.parametrize(
    ("library", "dtype"),
    [("1.0.3", torch.float32), ("1.0.5", torch.float16), ("1.0.6", torch.float16), ("1.0.6", torch.float32)],
    indirect=["library"],
)
@pytest.mark.parametrize("options", [{}, {"smooth_k": False}, {"is_causal": True}], ids=str)
def test_a_healthy_call_keeps_every_bit_when_verified_and_when_settled(library, monkeypatch, dtype, options):
    monkeypatch.setattr(layers, "FIRST_CALLS", 1)
    q, k, v = torch.cat(inputs(128, heads=1, dtype=dtype), 3).chunk(3, 3)  # as from one fused layer
    wanted = bare(library.sageattn, q, k, v, **options).to(dtype)
    assert all(torch.equal(library.sageattn(q, k, v, **options), wanted) for _ in range(2))
    guard = finished()
    assert (ran(guard), repairs(guard), faults(guard)) == ({"sage1": 2}, set(), [])


@RELEASES
def test_the_signature_is_kept_and_the_switch_puts_the_function_back(library):
    wrapper, original = library.sageattn, library.sageattn.accelguard_original
    assert wrapper is not original and inspect.signature(wrapper) == inspect.signature(original)
    assert (wrapper.__name__, wrapper.__doc__) == (original.__name__, original.__doc__)
    shield.disable()
    assert library.sageattn is library.core.sageattn is original and not hasattr(
        torch.compile, "accelguard_original"
    )
    assert not any("shield" in type(finder).__module__ for finder in sys.meta_path)
    with pytest.raises((AssertionError, UnboundLocalError, TypeError, ValueError)):
        wrapper(*inputs(128, size=160)).shape  # noqa: B018
    assert shield.finish() == []


@RELEASES
def test_a_function_from_where_it_is_defined_is_shielded_too(library):
    from sageattention.core import sageattn

    made = inputs(128, dtype=torch.float16)
    made[2] *= 2e4 / made[2].abs().max()
    made[2].abs_()  # Sums of V overflow in float16.
    assert not bare(sageattn, *made).isfinite().all()
    assert distance(sageattn(*made), reference(*made)) < INT8_ERROR
    assert served() == {"sage1": 1}


def test_a_library_that_is_not_installed_stays_absent():
    assert importlib.util.find_spec("sageattn3") is None
    with pytest.raises(ModuleNotFoundError):
        import sageattn3  # noqa: F401


def test_our_own_guard_is_not_guarded_again(library):
    guard = AttentionGuard("sage")
    guard(*inputs(128))
    assert (ran(guard), shield.finish()) == ({"sage1": 1}, [])


def test_a_call_that_is_wrong_as_it_was_made_is_repaired_on_the_same_kernel(library):
    q, k, v, _ = REPAIRED["biased k"][0]()
    assert distance(bare(library.sageattn, q, k, v, smooth_k=False), reference(q, k, v)) > 0.1
    assert distance(library.sageattn(q, k, v, smooth_k=False), reference(q, k, v)) < INT8_ERROR
    guard = finished()
    assert (ran(guard), repairs(guard), guard.status().state) == ({"sage1": 1}, {"smooth-k"}, "working")


def test_gradients_and_dropout_are_honoured(library):
    q, k, v = inputs(128, dtype=torch.float32)
    library.sageattn(q.requires_grad_(), k, v).sum().backward()
    assert q.grad.abs().sum() > 0
    assert distance(library.sageattn(q.detach(), k, v, dropout_p=0.5), reference(q.detach(), k, v)) > 0.3
    assert served() == {"training": 2}


def test_a_fault_in_the_shield_lets_the_call_through_and_a_wrong_call_keeps_its_own_error(
    library, monkeypatch
):
    with pytest.raises(AssertionError):
        library.sageattn(*inputs(128), tensor_layout="other")
    assert faults(finished()) == []
    from accelguard.attention.backends.base import on_the_cpu

    q, k, v = inputs(128)
    monkeypatch.setattr(selection.Selector, "routes_as_asked", None)
    assert torch.equal(on_the_cpu(library.sageattn)(q, k.clone(), v), bare(library.sageattn, q, k, v))
    assert faults(finished()) == ["shield-failed"]


def test_a_card_that_the_pack_does_not_know_keeps_its_kernel(library, monkeypatch):
    from accelguard.attention.call import Device

    monkeypatch.setattr(Device, "of", lambda device: Device("cpu", hip=True, arch="gfx9999"))  # a stand-in
    q, k, v = inputs(128)
    assert torch.equal(library.sageattn(q, k, v), bare(library.sageattn, q, k, v))
    assert distance(library.sageattn(*inputs(128, 77)), reference(*inputs(128, 77))) < 0.001
    assert served() == {"sage1": 1, "key-count": 1}


@pytest.fixture
def spoilt(library, monkeypatch, home):
    """The real kernel's first result, which `change(out, call number)` passes on. The state is the test's."""
    made = inputs(64, heads=1)
    monkeypatch.setattr(run, "BUDGET", 0.0)  # Else the clock would choose the calls to compare.
    monkeypatch.setenv("ACCELGUARD_HOME", str(home))
    right = bare(library.sageattn, *made)

    def install(change):
        calls = install.calls = []

        def sageattn(q, k, v, sm_scale=None, smooth_k=True, **options):
            calls.append(None)
            return change(right.clone(), len(calls))

        library.sageattn = sageattn
        wrappers.wrap(library)
        return lambda: distance(library.sageattn(*made), reference(*made))

    return install


def test_settled_calls_do_not_wait_for_the_device_and_one_in_16_is_compared(spoilt, monkeypatch):
    call, made, waited = spoilt(lambda out, number: out), inputs(64, heads=1), []
    for _ in range(layers.FIRST_CALLS + 1):
        call()
    compared, real = [], verify.reference
    monkeypatch.setattr(verify, "reference", lambda x: compared.append(number) or real(x))
    for name in ("__float__", "__bool__", "item", "tolist"):
        read = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda x, read=read: waited.append(number) or read(x))
    for number in range(320):  # noqa: B007
        sys.modules["sageattention"].sageattn(*made)
    assert waited == [] and 15 < len(compared) < 25
    assert len({number % 8 for number in compared}) == 8  # no layer is left out


@pytest.mark.parametrize(
    "change",
    [lambda out, n: out * torch.nan if n == 70 else out, lambda out, n: -out if n >= 70 else out],
    ids=["NaN once", "wrong from then on"],
)
def test_a_script_is_stopped_by_a_result_that_is_found_late_and_its_next_run_is_right(spoilt, change):
    call = spoilt(change)
    with pytest.raises(GuardError, match="shield-found-late"):
        assert sum(call() < INT8_ERROR for _ in range(100)) < 100
        shield.finish()
    shield.finish()

    call = spoilt(change)
    assert all(call() < INT8_ERROR for _ in range(100))
    guard = finished()
    assert "shield-found-late" not in faults(guard) and "Every call is verified" in guard.status().summary


def test_one_bad_layer_in_the_first_pass_costs_only_itself(spoilt):
    call = spoilt(lambda out, n: -out if number % 10 == 4 else out)
    for number in range(100):
        assert call() < INT8_ERROR, number
    guard = finished()
    assert (ran(guard), set(faults(guard))) == ({"sage1": 90, "wrong-result": 10}, {"attention-wrong-result"})


def test_healthy_layers_keep_the_kernel_after_many_bad_ones_in_a_row(spoilt):
    call = spoilt(lambda out, n: -out if number < 10 else out)
    for number in range(20):
        assert call() < INT8_ERROR, number
    assert served() == {"wrong-result": 10, "sage1": 10}


def test_an_inaccurate_call_costs_one_repair_and_one_reference(spoilt, monkeypatch):
    call, made, real = spoilt(lambda out, n: -out), [], verify.reference
    monkeypatch.setattr(verify, "reference", lambda x: made.append(x) or real(x))
    assert call() < 0.001
    assert (len(spoilt.calls), len(made)) == (2, 1)


def test_the_first_call_waits_for_no_child(library, monkeypatch, home):
    monkeypatch.setenv("ACCELGUARD_HOME", str(home))  # where no trial is remembered
    started = []
    monkeypatch.setattr(background, "start", started.append)
    made = inputs(128)
    assert torch.equal(library.sageattn(*made), bare(library.sageattn, *made))
    guard = finished()
    assert (started, ran(guard), faults(guard)) == ([], {"sage1": 1}, [])


def tried_while_idle():
    session.try_kernels(torch.device("cpu"), ["sageattention"])
    (trial,) = background.unfinished()
    assert trial.done.wait(180)


def test_a_kernel_that_crashed_in_its_trial_is_never_called_here(tmp_path, monkeypatch):
    sage.use(monkeypatch, sage.altered(tmp_path / "site", "def sageattn(*_, **__): __import__('os').abort()"))
    from sageattention import sageattn

    tried_while_idle()
    made = inputs(128)
    assert distance(sageattn(*made), reference(*made)) < 0.001
    assert faults(finished()) == ["native-crash"]


def test_a_trial_that_finds_no_memory_does_not_take_sage_away(tmp_path, monkeypatch):
    sage.use(
        monkeypatch,
        sage.altered(tmp_path / "site", "if '--child' in __import__('sys').argv: raise MemoryError"),
    )
    from sageattention import sageattn

    tried_while_idle()
    made = [*map(heads_last, inputs(128))]
    assert torch.equal(sageattn(*made), bare(sageattn, *made))
    assert served() == {"sage1": 1}


@pytest.mark.slow
def test_a_script_that_never_calls_finish_ends_cleanly():
    source = (
        "from accelguard import shield; shield.enable(); import atexit, torch, sageattention\n"
        "sageattention.sageattn(*torch.randn(3, 1, 2, 128, 64).half())\n"
        "from accelguard.shield.session import session; (guard,) = session._guards.values()\n"
        "atexit._run_exitfuncs(); print(guard.in_run, guard.status().state)"
    )
    env = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["False", "working"] and "Traceback" not in done.stderr
