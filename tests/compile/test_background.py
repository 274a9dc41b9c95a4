"""Graphs that a child builds, those that it cannot, and the cache that holds them."""

import os
import time

import psutil
import pytest
import torch
import torch._inductor.config

from accelguard.compile import cache, entries, guarded_compile, internals
from accelguard.compile.guard import CompileGuard
from accelguard.compile.tracing import TracedBlocks
from accelguard.runtime import background, memory
from support.compiling import (
    Block,
    Stack,
    agrees,
    all_compiled,
    faults,
    figures,
    needs_a_child,
    tokens,
    unseen,
    wait_for_background,
)


@pytest.mark.slow
@needs_a_child
def test_no_child_starts_while_memory_is_short_and_the_code_takes_over_later(inductor, monkeypatch):
    guarded, children = guarded_compile(Stack(unseen()), wait=False), set(psutil.Process().children())
    with monkeypatch.context() as short:
        short.setattr(memory, "CHILD_RAM", 2 * psutil.virtual_memory().total)
        short.setenv("TRITON_CACHE_DIR", os.environ["TORCHINDUCTOR_CACHE_DIR"])  # so that no child is shared
        assert agrees(guarded)
        time.sleep(1.5)
        assert set(psutil.Process().children()) <= children
        assert "once there is memory to spare" in guarded.status().summary
    assert (figures(guarded)["compiled_blocks"], figures(guarded)["pending_blocks"]) == (0, 3)
    wait_for_background()
    assert agrees(guarded) and all_compiled(guarded) and figures(guarded)["from_step"] == 2


@pytest.mark.slow
@needs_a_child
def test_the_child_gets_no_weights_and_trims_the_cache_at_each_build(inductor, monkeypatch, home):
    class Wide(Block):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Parameter(torch.randn(2**16, 16))

        def forward(self, x, options=None):
            return x + self.table.mean(0) * factor

    factor, old = 1 + time.time() % 1, home / "compiled/2.0.0/ab/old.bin"
    old.parent.mkdir(parents=True)
    old.write_bytes(bytes(2**21))
    monkeypatch.setenv("ACCELGUARD_CACHE_MB", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(home))  # a child of its own, which has that cap
    guarded = guarded_compile(Stack(Wide), wait=False)
    assert agrees(guarded)
    assert len(background.unfinished()[-1].plan.arguments["request"]) < 50_000  # The weights have 4 MB.
    wait_for_background()
    assert agrees(guarded) and all_compiled(guarded) and not old.exists()


@pytest.mark.slow
@needs_a_child
def test_a_graph_keeps_its_key_once_torch_has_chosen_its_number_of_workers(inductor):
    model = Stack(unseen())
    for threads, pending in ((None, 3), (2, 0)):
        CompileGuard.traced_blocks = TracedBlocks()  # as after a restart
        guarded = guarded_compile(model, wait=False)
        with torch._inductor.config.patch(compile_threads=threads):
            assert agrees(guarded) and figures(guarded)["pending_blocks"] == pending
        wait_for_background()
    assert all_compiled(guarded)


@pytest.mark.slow
@pytest.mark.parametrize(
    "why", ["this torch cannot", pytest.param("it holds weights or other graphs", marks=needs_a_child)]
)
def test_what_cannot_be_sent_is_compiled_here_and_that_is_said(inductor, monkeypatch, why):
    class Branching(Block):
        def forward(self, x, options=None):
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    if "torch" in why:
        monkeypatch.delattr("torch._inductor.standalone_compile", raising=False)  # as in torch 2.7
    guarded = guarded_compile(Stack(Block if "torch" in why else Branching), wait=False)
    assert agrees(guarded, tokens()) and all_compiled(guarded) and faults(guarded) == []
    assert f"was compiled inside this process: {why}" in guarded.status().summary


@pytest.mark.slow
@needs_a_child
def test_a_private_name_that_torch_lacks_refuses_the_graph_and_is_no_fault(inductor, monkeypatch):
    from accelguard.compile import building

    monkeypatch.setattr(memory, "CHILD_RAM", 2 * psutil.virtual_memory().total)
    monkeypatch.setenv("TRITON_CACHE_DIR", os.environ["TORCHINDUCTOR_CACHE_DIR"] + "/unshared")
    assert agrees(guarded_compile(Stack(unseen()), wait=False))
    arguments = background.unfinished()[-1].plan.arguments
    monkeypatch.delattr(building.autograd_cache, "autograd_cache_key")
    assert "autograd_cache_key" in building.build(**arguments)


def test_code_serves_only_the_sizes_that_it_was_built_for_and_only_while_it_is_whole(tmp_path):
    def find(size):
        return stored.find(lambda condition: internals.holds(condition, [size]))

    stored, library = entries.Entries(str(tmp_path), "graph"), tmp_path / "kernel.so"
    library.write_bytes(b"whole")
    stored.add(b"32-bit indices", "L['t0'] < 1000", [str(library)])
    assert find(999)[0] == b"32-bit indices" and find(1000) is None
    library.write_bytes(b"wholE")
    assert find(999) is None and not library.exists()


def test_a_real_library_is_removed_wherever_it_was_cut(tmp_path, monkeypatch):
    with open(psutil._psplatform.cext.__file__, "rb") as file:
        whole = file.read()
    lengths = [0, 10, 100, 4096, len(whole) // 2, len(whole) - 1, len(whole)]
    for length in lengths:
        (tmp_path / f"{length}.so").write_bytes(whole[:length])
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path))
    cache.remove_damaged()
    assert [file.stem for file in tmp_path.glob("*.so")] == [str(len(whole))]


def test_the_cap_drops_other_releases_first_and_then_what_was_used_longest_ago(home, monkeypatch):
    for age, name in enumerate(("other/new", "ours/new", "ours/older", "ours/oldest")):
        (folder := home / "compiled" / name).mkdir(parents=True)
        (folder / "code").write_bytes(bytes(2**20))
        os.utime(folder / "code", (0, time.time() - 100 * age))
    monkeypatch.setenv("ACCELGUARD_CACHE_MB", "2")
    cache.trim(str(home / "compiled/ours"))
    assert sorted(file.parent.name for file in home.rglob("code")) == ["new", "older"]
    assert not (home / "compiled/other/new").exists()
