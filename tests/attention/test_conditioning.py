"""Inputs that the real INT8 kernel rounds badly are repaired, and stay on it."""

import importlib

import pytest
import torch

from accelguard import shield
from accelguard.attention import AttentionGuard, conditioning
from support.graphs import distance
from support.hazards import OUTLIERS, with_outliers
from support.sage import faults, inputs, ran, reference, repairs
from support.shielding import bare, finished


@pytest.fixture
def library(release):
    shield.enable()
    yield importlib.import_module("sageattention")
    shield.finish()
    shield.disable()


@pytest.mark.parametrize("way", ["node", "shield"])
@pytest.mark.parametrize("name", OUTLIERS)
def test_outliers_end_under_a_twentieth_on_the_fast_kernel(library, name, way):
    made, guard = with_outliers(**OUTLIERS[name]), AttentionGuard("sage")
    kept = [tensor.clone() for tensor in made]
    out = guard(*made, enable_gqa=True) if way == "node" else library.sageattn(*made)
    guard = guard if way == "node" else finished()
    assert distance(out, reference(*made, enable_gqa=True)) < 0.05
    assert (ran(guard), faults(guard)) == ({"sage1": 1}, []) and all(map(torch.equal, made, kept))
    status = guard.status()
    before, after = (status.figures[f"error_{when}_repair"] for when in ("before", "after"))
    assert after < 0.05 < before and f"fell from {before:.2g} to {after:.2g}" in status.summary


@pytest.mark.parametrize("seed", range(12))
def test_exact_attention_is_not_changed(seed):
    size, groups = (40, 64, 96, 128)[seed % 4], 1 + seed % 3
    q, k, v = inputs(33, 50, size, heads=2 * groups, key_heads=2, dtype=torch.float32, seed=seed)
    q[..., seed] *= 10.0 ** (seed - 6)
    k[..., -1] = seed  # a channel with nothing in it but its mean
    options = {"scale": 0.1 / max(1, 10 ** (seed - 6)), "enable_gqa": True}
    changed = conditioning.conditioned(q, k, 1 << (size - 1).bit_length())
    assert distance(reference(*changed, v, **options), reference(q, k, v, **options)) < 1e-4


def test_a_layer_keeps_its_repair_and_a_healthy_one_keeps_its_bits(library, monkeypatch):
    layers, guard, repaired = (
        [inputs(128), with_outliers(k_factor=100), inputs(128)],
        AttentionGuard("sage"),
        [],
    )
    real = conditioning.conditioned
    monkeypatch.setattr(conditioning, "conditioned", lambda q, *rest: repaired.append(q) or real(q, *rest))
    for _ in range(3):
        outs = guard.step(lambda: [guard(*made) for made in layers])
        assert torch.equal(outs[2], bare(library.sageattn, *layers[2]))
    assert len(repaired) == 3 and all(q is layers[1][0] for q in repaired)
    assert guard.status().figures["repaired_layers"] == 1 and "conditioned" in repairs(guard)
