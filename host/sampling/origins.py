"""Find where a sampler's NaN came from. It reads every weight, so it is only for a job that has failed."""

from collections.abc import Iterator
from typing import Any

import comfy.utils
import folder_paths
import torch

from ...runtime.compare import slices
from ...runtime.run import Run
from ...runtime.user_text import strings_in
from ..jobs.prompts import Prompt
from ..jobs.tensors import tensors_in


def in_inputs(guider: Any, noise: Any, latent: Any, job: Prompt) -> str:
    """A sentence, or nothing if they are finite. The catalogue chooses its fix by these words."""
    patcher = guider.model_patcher
    if _holds_nan([noise, latent]):
        return "It was already in the latent that the sampler was given."
    if _holds_nan(guider.original_conds, masks=True):
        return "It was already in the conditioning, which comes from a text or image encoder."
    if key := next((key for key, patches in patcher.patches.items() if _holds_nan(patches)), None):
        files = ", ".join(name for name, path in _loras(job) if _holds_nan(comfy.utils.load_torch_file(path)))
        return f"It came from the LoRA {files or 'or merged model'}, at the weight {key}."
    weights = patcher.model.state_dict().items()
    if key := next((key for key, x in weights if _holds_nan(x, masks=not key.endswith("weight"))), None):
        return f"It came from the model's own weight {key}."
    return ""


def in_model(guider: Any, run: Run) -> str:
    dtype = guider.model_patcher.model_dtype()
    return " ".join([f"Its inputs are finite, so the model made it, in {dtype}.", *run.not_finite[:1]])


def _loras(job: Prompt) -> Iterator[tuple[str, str]]:
    known = set(folder_paths.get_filename_list("loras"))
    for name in sorted(known.intersection(strings_in(job.graph))):
        yield name, folder_paths.get_full_path("loras", name)


def _holds_nan(value: Any, masks: bool = False) -> bool:
    """Or infinity. Where there may be `masks`, minus infinity does not count."""
    tensors = (x for x in tensors_in(value) if x.is_floating_point())
    parts = (part.float() for x in tensors for part, _ in slices(x, x, x.ndim))  # for a full card
    return any(not (part if masks else part.abs()).amax() < torch.inf for part in parts)
