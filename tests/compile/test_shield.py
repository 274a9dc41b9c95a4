"""Another pack's own `torch.compile`, with real Inductor."""

import subprocess
import sys

import pytest
import torch

from accelguard import shield
from accelguard.compile import guarded_compile
from accelguard.shield import compile as compile_calls
from support.comfy import SUPPORT
from support.compiling import (
    Block,
    InPlace,
    Stack,
    all_compiled,
    faults,
    figures,
    on_operator,
    raising,
    tokens,
)
from support.shielding import finished

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("inductor", "raised")]
SIN = torch.ops.aten.sin.default


def same(compiled, plain, *args):
    torch.testing.assert_close(compiled(tokens(), *args), plain(tokens(), *args), atol=1e-4, rtol=1e-4)
    return True


def by_block(kind=Block, **settings):
    """As the wrapper packs do it. Returns the model and an uncompiled twin."""
    model = Stack(kind)
    for place, block in enumerate(model.anything):
        model.anything[place] = torch.compile(block, **settings)
    return model, Stack(kind)


def test_the_result_is_torchs_own_and_blocks_share_one_graph():
    model, plain = by_block(fullgraph=True, dynamic=True, backend="inductor", mode="default")
    first = model.anything[0]
    assert type(first).__name__ == "OptimizedModule" and type(first._orig_mod) is Block
    assert list(first.state_dict()) == ["_orig_mod.linear.weight", "_orig_mod.linear.bias"]
    first.note = 1
    assert first.linear is first._orig_mod.linear and first._orig_mod.note == 1
    assert same(model, plain) and figures(finished("compile"))["graphs_built"] == 1
    assert same(model, plain)
    guard = finished("compile")
    assert all_compiled(guard) and (figures(guard)["blocks"], figures(guard)["graphs_built"]) == (3, 0)


@pytest.mark.parametrize(
    "form", ["method", "Module.compile", "function", "decorator", "torch layer", "twice"]
)
def test_every_form_is_guarded_and_gets_the_callers_back_end(form):
    block, seen = Block(), []

    def backend(graph, inputs, **options):
        seen.append(options)
        return graph.forward

    def function(x):
        return block(x) + 1

    plain = {"function": function, "decorator": function, "torch layer": block.linear}.get(
        form, block.forward
    )
    settings = {"backend": backend, "options": {"own": 1}}
    compiled = {
        "method": lambda: torch.compile(block.forward, **settings),
        "Module.compile": lambda: block.compile(**settings) or block,
        "function": lambda: torch.compiler.compile(function, **settings),
        "decorator": lambda: torch.compile(**settings)(function),
        "torch layer": lambda: torch.compile(model=block.linear, **settings),
        "twice": lambda: torch.compile(torch.compile(block), **settings),
    }[form]()
    assert same(compiled, plain) and seen == [{"options": {"own": 1}}]
    assert all_compiled(finished("compile"))
    assert getattr(compiled, "__name__", "function") in ("function", "forward")


def test_inductors_options_are_kept_and_a_wrong_one_gets_torchs_own_error():
    import torch._inductor.config as config

    seen = []
    with on_operator(SIN, lambda node: seen.append(config.emulate_precision_casts)):
        assert same(*by_block(options={"emulate-precision-casts": True}))
    assert seen == [True]
    with pytest.raises(RuntimeError, match="Unexpected optimization option"):
        torch.compile(Block(), options={"no_such": 1})
    with pytest.raises(RuntimeError, match="Either mode or options"):
        torch.compile(Block(), options={"epilogue_fusion": True}, mode="default")


@pytest.mark.skipif(torch.__version__ < "2.8", reason="this torch cannot drop guards")
def test_a_later_patch_takes_effect_where_the_caller_dropped_dynamos_guards():
    def run():
        drop = {"guard_filter_fn": lambda entries: ["options" not in entry.name for entry in entries]}
        plain = Block()
        compiled = torch.compile(plain, backend="eager", options=drop)
        patches = ({"patches": []}, {"patches": [torch.neg]})
        return [torch.allclose(compiled(tokens(), patch), plain(tokens(), patch)) for patch in patches]

    assert run() == [True, True]
    shield.disable()
    assert run() == [True, False]


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_failing_build_and_a_wrong_graph_fall_back(fullgraph):
    with on_operator(SIN, raising(RuntimeError("the pass failed"))):
        assert same(*by_block(fullgraph=fullgraph))
    assert finished("compile").status().state == "off"
    wrong = {"backend": lambda graph, inputs: lambda *args: [-x for x in graph.forward(*args)]}
    assert same(*by_block(fullgraph=fullgraph, **wrong))
    assert faults(finished("compile")) == ["compile-wrong-result"]


def test_a_graph_break_under_fullgraph_runs_uncompiled_and_changes_its_input_once():
    assert same(*by_block(InPlace, fullgraph=True))
    assert faults(finished("compile")) == ["dynamo-unsupported"]


@pytest.mark.parametrize("fullgraph", [False, True])
def test_the_models_own_error_comes_through_and_is_not_held_against_it(fullgraph):
    model, plain = by_block(backend="eager", fullgraph=fullgraph)
    with pytest.raises(RuntimeError, match="mat1 and mat2"):
        model(torch.ones(2, 8, 5))
    assert same(model, plain) and all_compiled(finished("compile"))


def test_our_own_compile_and_torchs_own_are_left_alone():
    guarded = guarded_compile(Stack())
    assert same(guarded, guarded.module) and all_compiled(guarded)
    assert torch.cond(torch.tensor(True), torch.sin, torch.cos, (torch.zeros(1),)) == 0
    assert shield.finish() == []


def test_a_fault_in_the_shield_lets_torchs_own_result_run(monkeypatch):
    model, plain = by_block(backend="eager")
    monkeypatch.setattr(compile_calls, "Runner", None)
    assert same(model, plain) and faults(finished("compile")) == ["shield-failed"]


def test_a_script_raises_the_shield_without_torch_and_survives_a_compiler_that_cannot_load():
    script = """
import sys
from accelguard import shield
shield.enable()
assert "torch" not in sys.modules
import torch
sys.modules["torch._dynamo"] = None
print(float(torch.compile(torch.neg)(torch.ones(1))), [(s.state, len(s.findings)) for s in shield.finish()])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=SUPPORT)
    assert done.stdout == "-1.0 [('off', 1)]\n", done.stderr


def test_a_hook_that_is_added_to_one_block_or_to_all_modules_takes_effect_until_it_is_removed():
    model, plain = by_block(backend="eager")
    assert same(model, plain)
    before = plain(tokens())
    layers = (one.anything[1].linear for one in (model, plain))
    handles = [layer.register_forward_hook(lambda module, args, out: -out) for layer in layers]
    assert same(model, plain) and not torch.allclose(plain(tokens()), before)
    for handle in handles:
        handle.remove()
    assert same(model, plain)

    def doubled(module, args, out):
        return 2 * out if type(module) is torch.nn.Linear else None

    with torch.nn.modules.module.register_module_forward_hook(doubled):
        assert same(model, plain) and not torch.allclose(plain(tokens()), before)
    assert faults(finished("compile")) == []
