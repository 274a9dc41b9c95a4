"""Trained models from the model hub, each with a real input, for setting and holding the tolerances."""

import functools

import torch
from torch.overrides import TorchFunctionMode

from .comfy import PACK
from .needs import lacks


def _picture(side):
    import numpy
    from PIL import Image

    image = Image.open(PACK / "example_workflows/Guarded Flux image.jpg").convert("RGB").resize(side)
    return torch.from_numpy(numpy.array(image)).permute(2, 0, 1)[None] / 127.5 - 1


def _language(name):
    from transformers import AutoModel, AutoTokenizer

    text = (PACK / "LICENSE").read_text(encoding="utf-8") * 2
    ids = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[:, :256]
    return AutoModel.from_pretrained(name), lambda model, dtype: model(ids, use_cache=False)


def _vit():
    from transformers import ViTModel

    picture = _picture((17 * 16, 15 * 16))  # with the class token, 256 tokens: a count that Sage 1 serves
    model = ViTModel.from_pretrained("google/vit-base-patch16-224", add_pooling_layer=False)
    return model, lambda model, dtype: model(picture.to(dtype), interpolate_pos_encoding=True)


def _whisper():
    from transformers import WhisperFeatureExtractor, WhisperModel

    # A voiced sound with gliding pitch and syllables, and then the silence that Whisper pads with.
    time = torch.arange(8 * 16000) / 16000
    phase = 2 * torch.pi * (120 * time + 8 * torch.sin(2 * time))
    voice = sum(torch.sin(n * phase) * torch.cos(n * time / 3) ** 2 / n for n in range(1, 30))
    sound = (0.1 * voice * torch.sin(9 * time).relu()).numpy()
    features = WhisperFeatureExtractor()(sound, sampling_rate=16000, return_tensors="pt").input_features
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return encoder, lambda model, dtype: model(features.to(dtype))


def _ddpm():
    from diffusers import UNet2DModel

    noise = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    # Early, middle and late in the schedule, as one batch.
    times, signal = torch.tensor([950, 400, 30]), torch.tensor([0.01, 0.44, 0.99]).view(3, 1, 1, 1)
    sample = signal * _picture((32, 32)) + (1 - signal**2).sqrt() * noise
    model = UNet2DModel.from_pretrained("google/ddpm-cifar10-32", low_cpu_mem_usage=False)
    return model, lambda model, dtype: model(sample.to(dtype), times)


MODELS = {"gpt2": lambda: _language("openai-community/gpt2"), "vit": _vit, "whisper": _whisper, "ddpm": _ddpm}
_WITH_OUTLIERS = {"smollm2": lambda: _language("HuggingFaceTB/SmolLM2-135M")}


def load(name):
    """The model, and `run(model, dtype)`."""
    try:
        model, run = (MODELS | _WITH_OUTLIERS)[name]()
    except OSError as error:
        lacks("the model hub", f"it did not serve {name}: {error}")
    return model.float().eval().requires_grad_(False), run


class _Recorder(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.nn.functional.scaled_dot_product_attention:
            self.calls.append(
                (*args[:3], {key: kwargs[key] for key in ("is_causal", "scale") if key in kwargs})
            )
        return func(*args, **(kwargs or {}))


@functools.cache
def attention_calls(name):
    """q, k, v and the options of each of the model's attention calls."""
    model, run = load(name)
    with torch.no_grad(), _Recorder() as recorder:
        run(model, torch.float32)
    return recorder.calls
