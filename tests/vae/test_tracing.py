"""What a trial is made of, and the copies of a model."""

import json

import pytest
import torch

from accelguard.diagnostics.collect import trials
from accelguard.vae import tracing, trial
from accelguard.vae.copying import copy_of
from support.tiny_vae import TinyVAE


def trace(model, direction, shape):
    return tracing.trace(copy_of(model, lambda tensor: tensor.to("meta")), direction, shape, torch.float32)


def test_a_trace_holds_one_directions_real_settings_and_runs_no_kernel(breaks):
    breaks("error")
    model = TinyVAE()
    pad, convolution = trace(model, "encode", (1, 3, 5, 4096, 4096))
    assert pad["kwargs"]["mode"] == "replicate"
    assert [part["shape"] for part in convolution["args"][:2]] == [[1, 3, 7, 4096, 4096], [4, 3, 3, 1, 1]]
    assert type(model.encoder) is torch.nn.Conv3d and model.encoder.weight.device.type == "cpu"


def test_a_model_may_ask_for_its_device_park_tensors_and_draw_noise():
    class Restless(TinyVAE):
        def decode(self, latent):
            assert latent.device.type != "meta"
            noise = torch.randn(latent.shape).to(latent.device) + torch.ones(1, device=latent.device)
            return super().decode(latent.cpu().to("cpu") + noise)

    model = Restless()
    state = torch.get_rng_state()
    assert [operation["name"] for operation in trace(model, "decode", (1, 4, 1, 8, 8))] == ["conv3d", "silu"]
    assert torch.equal(torch.get_rng_state(), state)


def test_what_is_traced_or_listed_can_be_replayed():
    class Varied(TinyVAE):
        def __init__(self):
            super().__init__()
            self.decoder = torch.nn.Sequential(
                torch.nn.Conv2d(4, 8, 3, stride=2, dilation=2, groups=2, bias=False),
                torch.nn.GroupNorm(2, 8),
                torch.nn.Upsample(scale_factor=2.0),
                torch.nn.ConvTranspose2d(8, 6, 4, 2, 1, groups=2),
                torch.nn.Linear(24, 3),
            )

    traced = trace(Varied(), "decode", (1, 4, 16, 16))
    listed = tracing.from_layers(Varied(), "decode", torch.float32)
    assert [part["name"] for part in traced] == [
        "conv2d",
        "group_norm",
        "interpolate",
        "conv_transpose2d",
        "linear",
    ]
    assert [part["name"] for part in listed] == ["conv2d", "conv_transpose2d"]
    assert trial.replay("cpu", True, False, json.loads(json.dumps(traced + listed))) == ""


def test_a_copy_shares_nothing_that_it_can_change():
    model = TinyVAE().half()
    model.cache, model.shortcut, model.entry = [None], [model.encoder], model.decode
    model.decoder[0].tied = model.encoder.weight
    other = copy_of(model, lambda tensor: tensor.float())
    other.cache[0] = "used"
    assert model.cache == [None]
    assert other.shortcut[0] is other.encoder and other.entry.__self__ is other
    assert other.decoder[0].tied is other.encoder.weight
    assert {held.dtype for held in model.parameters()} == {torch.float16}
    assert {held.dtype for held in other.parameters()} == {torch.float32}


@pytest.mark.parametrize(("action", "words"), [("nan", "NaN"), ("error", "miopen")])
def test_the_convolution_trial_raises_on_failure(breaks, action, words):
    breaks(action, dtype="bfloat16")
    assert trials.convolution("cpu", "float32", True) == {}
    with pytest.raises((ArithmeticError, RuntimeError), match=words):
        trials.convolution("cpu", "bfloat16", True)
