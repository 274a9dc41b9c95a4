"""NaN and infinity from a settled graph: which are the compiler's fault, and which are not."""

import pytest
import torch

from accelguard import shield
from accelguard.compile import guarded_compile
from accelguard.runtime.guard import GuardError
from accelguard.runtime.host import Host
from accelguard.shield.compile import CompileShield
from accelguard.shield.session import session
from support.compiling import Block, Stack, all_compiled, faults, tokens
from support.shielding import finished

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inductor", "raised")]

each_value = pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])


def spoiling(from_call, value):
    """A back end whose code puts the value in one element of each result, from this call on."""
    calls = []

    def backend(graph, inputs):
        def compiled(*args):
            calls.append(None)
            results = graph.forward(*args)
            for result in results if len(calls) >= from_call else ():
                result[1, 2, 3] = value
            return results

        return compiled

    return backend


def repeated(work):
    """As ComfyUI runs a node. It gives the result and the number of tries."""
    tries = []
    return session.guard(CompileShield).run.repeat(lambda: tries.append(None) or work()), len(tries)


def masked(x):
    return x.masked_fill(x > 50, -torch.inf)


@each_value
@pytest.mark.parametrize("transposed", [False, True])
def test_a_late_value_that_the_caller_clamps_away_has_the_work_done_again(value, transposed):
    def plain(x):
        return x.sin().mT if transposed else x.sin()

    compiled = torch.compile(plain, backend=spoiling(4, value))
    results, tries = repeated(lambda: [compiled(tokens()).nan_to_num().clamp(0, 1) for _ in range(5)])
    assert tries == 2 and all(torch.equal(one, plain(tokens()).clamp(0, 1)) for one in results)
    assert "compile-wrong-result" in faults(finished("compile"))


@each_value
def test_a_script_is_stopped_by_a_late_value_and_its_next_run_is_right(value):
    block = Block()
    compiled = torch.compile(block, backend=spoiling(5, value))
    results = [compiled(tokens()) for _ in range(6)]
    with pytest.raises(GuardError, match="NaN or infinity"):
        shield.finish()
    assert not results[-1].isfinite().all()
    assert torch.equal(compiled(tokens()), block(tokens()))
    assert faults(finished("compile")) == ["compile-wrong-result"]


@each_value
def test_a_result_that_is_waited_for_is_mended_at_once(monkeypatch, value):
    monkeypatch.setattr(session, "host", Host)
    compiled = torch.compile(block := Block(), backend=spoiling(4, value))
    assert all(torch.equal(compiled(tokens()), block(tokens())) for _ in range(6))
    assert faults(finished("compile")) == ["compile-wrong-result"]


@each_value
def test_a_value_that_comes_in_is_not_the_compilers_fault(value):
    spoilt = tokens()
    spoilt[0, 0, 0] = value
    guarded, compiled = guarded_compile(Stack()), torch.compile(lambda x: x * 2, backend="eager")
    for run in (guarded, compiled):
        assert all(run(tokens()).isfinite().all() for _ in range(4))
        assert not run(spoilt).isfinite().all() and run(tokens()).isfinite().all()
    assert all_compiled(guarded) and all_compiled(finished("compile"))


def assigned(x):
    x = x.clone()
    x[0][:, :4] += torch.where(x[0, :, :4] > 50, -torch.inf, 0)
    return x


def in_place(x):
    x[0].masked_fill_(x[0] > 50, -torch.inf)
    return x


MASKS = {
    "filled": masked,
    "assigned": assigned,
    "in place": in_place,
    "cast": lambda x: masked(x).expand(2, *x.shape).half(),
    "a logarithm": lambda x: (x <= 50).float().log(),
    "an overflow": lambda x: (x > 50) * torch.finfo(x.dtype).min * 2,
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize("can_repeat", [False, True])
def test_a_mask_that_is_empty_at_first_raises_no_doubt(mask, can_repeat):
    def work(function):
        return [function(tokens() * scale) for scale in (1, 1, 1, 1, 100)]

    compiled = torch.compile(mask, backend="eager")
    results, tries = repeated(lambda: work(compiled)) if can_repeat else (work(compiled), 1)
    assert tries == 1 and results[-1].isneginf().any() and all(map(torch.equal, results, work(mask)))
    assert all_compiled(finished("compile"))


def test_a_mask_that_is_used_up_inside_the_graph_excuses_nothing():
    def attend(x):
        return masked(x @ x.mT).softmax(-1) @ x

    compiled = torch.compile(attend, backend=spoiling(4, -torch.inf))
    results, tries = repeated(lambda: [compiled(tokens()) for _ in range(5)])
    assert tries == 2 and all(torch.equal(one, attend(tokens())) for one in results)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_result_that_holds_infinity_by_design_is_still_watched_for_nan(sign):
    compiled, x = (
        torch.compile(lambda x: x * 2, backend=spoiling(4, torch.nan)),
        sign * masked(tokens() * 100),
    )
    results, tries = repeated(lambda: [compiled(x) for _ in range(5)])
    assert tries == 2 and all(torch.equal(one, x * 2) for one in results)


def test_a_graph_that_gives_only_integers_has_nothing_to_watch():
    compiled = torch.compile(lambda x: x.argmax(-1), backend="eager")
    results, tries = repeated(lambda: [compiled(tokens()) for _ in range(5)])
    assert tries == 1 and all(torch.equal(one, tokens().argmax(-1)) for one in results)
    assert all_compiled(finished("compile"))
