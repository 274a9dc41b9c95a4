"""Find where a sampler's NaN came from. It reads every weight, so it is only for a job that has failed."""

from collections.abc import Iterator
from typing import Any

import comfy.utils
import folder_paths
import torch

from ...runtime.compare import slices
from ...runtime.user_text import strings_in
from ..jobs.prompts import Prompt


def find(guider: Any, noise: Any, latent: Any, job: Prompt) -> str:
    """A sentence. The catalogue chooses its fix by these words."""
    patcher = guider.model_patcher
    if _holds_nan([noise, latent]):
        return "It was already in the latent that the sampler was given."
    if _holds_nan(guider.original_conds):
        return "It was already in the conditioning, which comes from a text or image encoder."
    if key := next((key for key, patches in patcher.patches.items() if _holds_nan(patches)), None):
        files = ", ".join(name for name, path in _loras(job) if _holds_nan(comfy.utils.load_torch_file(path)))
        return f"It came from the LoRA {files or 'or merged model'}, at the weight {key}."
    weights = patcher.model.state_dict()
    if key := next((key for key, weight in weights.items() if _holds_nan(weight)), None):
        return f"It came from the model's own weight {key}."
    seen = job.run.not_finite[:1] if job.run else []
    return " ".join([f"Its inputs are finite, so the model made it, in {patcher.model_dtype()}.", *seen])


def _loras(job: Prompt) -> Iterator[tuple[str, str]]:
    known = set(folder_paths.get_filename_list("loras"))
    for name in sorted(known.intersection(strings_in(job.graph))):
        yield name, folder_paths.get_full_path("loras", name)


def _holds_nan(value: Any) -> bool:
    plain = (torch.Tensor, torch.nn.Parameter)  # A quantised weight would have to be unpacked.
    tensors = (x for x in _leaves(value) if type(x) in plain and x.is_floating_point() and not x.is_meta)
    parts = (part for x in tensors if x.numel() for part, _ in slices(x, x, x.ndim))  # for a full card
    return any(not part.float().amax() < torch.inf for part in parts)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(getattr(value, "weights", None), tuple):  # a LoRA's adapter
        yield from _leaves(value.weights)
    else:
        yield value
