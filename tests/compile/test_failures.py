"""Faults induced in the real compiler, in this process. Each must end with eager's result."""

import functools
import time

import pytest
import torch

from accelguard.compile import guarded_compile, internals
from accelguard.runtime.guard import GuardError
from accelguard.runtime.host import Host
from accelguard.store import forget_all
from support.compiling import (
    Block,
    InPlace,
    Other,
    Stack,
    agrees,
    faults,
    figures,
    on_operator,
    raising,
    tokens,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inductor")]

SIN, COS = torch.ops.aten.sin.default, torch.ops.aten.cos.default
BUG = RuntimeError("a pass went wrong")


def test_only_the_failing_kind_goes_eager_and_is_remembered_until_a_reset():
    guarded = guarded_compile(Stack(Block, Other))
    with on_operator(COS, raising(BUG)):
        assert agrees(guarded)
    assert (faults(guarded), figures(guarded)["compiled_blocks"]) == (["compile-failed"], 3)
    assert "a pass went wrong" in guarded.status().findings[0].evidence
    again = guarded_compile(guarded.module)
    assert agrees(again)
    assert (faults(again), figures(again)["graphs_built"]) == (["compile-failed"], 0)
    forget_all()
    after = guarded_compile(guarded.module)
    assert agrees(after)
    assert (faults(after), figures(after)["compiled_blocks"]) == ([], 6)


def test_a_block_that_works_in_place_and_fails_in_its_second_graph():
    guarded = guarded_compile(Stack(InPlace))
    with on_operator(COS, raising(BUG)):
        assert agrees(guarded)
    assert (faults(guarded), figures(guarded)["graphs_built"]) == (["compile-failed"], 2)


@pytest.mark.parametrize("kind", [Block, InPlace])
def test_a_graph_that_computes_the_wrong_thing_is_dropped(kind):
    guarded = guarded_compile(Stack(kind))
    with on_operator(SIN, lambda node: setattr(node, "target", COS)):
        assert agrees(guarded) and agrees(guarded)
    assert faults(guarded) == ["compile-wrong-result"]


def test_a_tracing_error_after_a_graph_has_run():
    def trip(context):
        raise AttributeError("a bug in Dynamo")

    from torch._dynamo.comptime import comptime

    class Untraceable(Block):
        def forward(self, x, options=None):
            x += torch.sin(self.linear(x))
            torch._dynamo.graph_break()
            comptime(trip)
            return x.mul_(0.5)

    guarded = guarded_compile(Stack(Untraceable))
    assert agrees(guarded)
    assert faults(guarded) == ["dynamo-unsupported"]


def launching(monkeypatch, after):
    """Let each real compiled graph run, and then call `after(result, launch number)`."""
    launches = []

    def get(original, *args, **kwargs):
        compiled = original(*args, **kwargs)

        def launch(*inputs):
            launches.append(None)
            return after(compiled(*inputs), len(launches))

        return launch

    for source in ("from_bytes", "inductor"):  # built by a child, and built here
        monkeypatch.setattr(internals, source, functools.partial(get, getattr(internals, source)))


@pytest.mark.parametrize("at", [1, 6])
@pytest.mark.parametrize("error", [RuntimeError("launch failed"), torch.OutOfMemoryError("out of memory")])
def test_a_launch_that_fails_after_it_changed_the_input(monkeypatch, at, error):
    launching(monkeypatch, lambda result, number: raising(error)(None) if number == at else result)
    guarded = guarded_compile(Stack(InPlace))
    assert agrees(guarded) and agrees(guarded)
    assert faults(guarded) == ([] if isinstance(error, torch.OutOfMemoryError) else ["compile-failed"])


@pytest.mark.parametrize("built", ["by a child", "here"])
def test_a_graph_that_is_wrong_only_at_the_third_size(monkeypatch, built):
    if built == "here":
        monkeypatch.delattr("torch._inductor.standalone_compile", raising=False)
    launching(monkeypatch, lambda result, number: [x * (1.1 if x.shape[1] == 30 else 1) for x in result])
    guarded = guarded_compile(Stack())
    assert agrees(guarded, tokens(10)) and agrees(guarded, tokens(20)) and faults(guarded) == []
    assert agrees(guarded, tokens(30))
    assert faults(guarded) == ["compile-wrong-result"]


@pytest.mark.parametrize(("wait", "found"), [(False, ["compile-slower"]), (True, [])])
def test_compiled_code_that_is_slower_is_given_up_unless_the_seed_must_repeat(monkeypatch, wait, found):
    launching(monkeypatch, lambda result, number: time.sleep(0.2) or result)
    assert agrees(guarded_compile(Stack()))
    guarded = guarded_compile(Stack(), wait=wait)
    assert all(agrees(guarded, tokens(9)) for _ in range(3))
    assert (faults(guarded), figures(guarded)["compiled_blocks"]) == (found, 3 * wait)


def test_a_later_recompile_fails():
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    with on_operator(COS, raising(BUG)):
        assert agrees(guarded, tokens(), {"patches": [torch.cos]})
    assert faults(guarded) == ["compile-failed"]


def test_the_recompile_limit_is_reported_and_is_not_held_against_later_jobs():
    guarded = guarded_compile(Stack())
    with torch._dynamo.config.patch(recompile_limit=1):
        assert agrees(guarded) and agrees(guarded, tokens(), {"patches": [torch.cos]})
        assert faults(guarded) == ["recompile-limit"]
        for options in (None, {"patches": [torch.cos]}):
            again = guarded_compile(guarded.module)
            assert agrees(again, tokens(), options)
            assert (faults(again), figures(again)["compiled_blocks"]) == ([], 3)


class InterruptProcessingException(Exception):
    """ComfyUI 0.3.64's cancel is an ordinary Exception of this name."""


@pytest.mark.parametrize("error", [InterruptProcessingException(), KeyboardInterrupt(), MemoryError()])
def test_a_cancel_or_a_lack_of_memory_while_building_is_not_remembered(error):
    guarded = guarded_compile(Stack())
    with on_operator(SIN, raising(error)):
        if isinstance(error, MemoryError):
            assert agrees(guarded)
        else:
            with pytest.raises(type(error)):
                guarded(tokens())
    again = guarded_compile(guarded.module)
    assert agrees(again)
    assert (faults(again), figures(again)["compiled_blocks"]) == ([], 3)


def test_a_cancel_takes_effect_at_the_first_of_two_graphs():
    said = []

    def check_cancel():
        if any("graph 1" in text for text in said):
            raise InterruptProcessingException

    guarded = guarded_compile(
        Stack(InPlace), host=Host(lambda status: said.append(status.summary), check_cancel)
    )
    with pytest.raises(InterruptProcessingException):
        guarded(tokens())
    assert (figures(guarded)["graphs_built"], faults(guarded)) == (1, [])


def test_stop_ends_the_job_with_the_cause():
    with on_operator(SIN, raising(BUG)), pytest.raises(GuardError, match="a pass went wrong"):
        guarded_compile(Stack(), on_failure="stop")(tokens())


def test_a_private_name_that_torch_has_dropped(monkeypatch):
    monkeypatch.setattr(internals, "_OWN", (("torch._dynamo.config", "no_such_setting", True),))
    guarded = guarded_compile(Stack())
    assert agrees(guarded)
    assert (faults(guarded), guarded.status().state) == (["compile-failed"], "off")
