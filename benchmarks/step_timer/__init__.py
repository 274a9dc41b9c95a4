"""A node that times each step of one job, with the shield on, off, off, on, and so on.

A machine's speed drifts by far more than 2% between jobs, and hardly at all between neighbouring steps.
"""

import contextlib
import inspect
import json
import time
from pathlib import Path
from typing import Any
from unittest import mock

import comfy.samplers


class StepTimer:
    RETURN_TYPES, FUNCTION = ("MODEL",), "run"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"model": ("MODEL",), "file": ("STRING",)}}

    def run(self, model: Any, file: str) -> tuple[Any]:
        stock = inspect.unwrap(comfy.samplers._calc_cond_batch_outer)
        seconds: list[float] = []
        compiled: list[Any] = []

        def find_blocks(executor: Any, *args: Any, **kwargs: Any) -> Any:
            """KJNodes puts them in the model only for the time of a call."""
            if not compiled:
                compiled.extend(one for one in executor.class_obj.modules() if hasattr(one, "_orig_mod"))
            return executor(*args, **kwargs)

        def step(executor: Any, *args: Any, **kwargs: Any) -> Any:
            with contextlib.ExitStack() as bare:
                if len(seconds) % 4 in (1, 2):
                    assert compiled
                    for block in compiled:
                        bare.enter_context(mock.patch.dict(vars(block), forward=block.forward.__wrapped__))
                    bare.enter_context(mock.patch.object(comfy.samplers, "_calc_cond_batch_outer", stock))
                started = time.perf_counter()
                result = executor(*args, **kwargs)
                seconds.append(time.perf_counter() - started)
            return result

        def sample(executor: Any, *args: Any, **kwargs: Any) -> Any:
            seconds.clear()
            result = executor(*args, **kwargs)
            Path(file).write_text(json.dumps(seconds))
            return result

        model = model.clone()
        model.add_wrapper("apply_model", find_blocks)
        model.add_wrapper("predict_noise", step)
        model.add_wrapper("outer_sample", sample)
        return (model,)


NODE_CLASS_MAPPINGS = {"StepTimer": StepTimer}
