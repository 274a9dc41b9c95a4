"""Faults of memory and of the process. Those of a card are stand-ins: they last until the cure is applied."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import comfy.model_management as management
import comfy.model_patcher
import comfy.sd
import folder_paths
import torch
from comfy.cli_args import args

import nodes

if os.environ.get("AS_ON_A_CARD"):
    management.MAX_PINNED_MEMORY, management.NUM_STREAMS, args.disable_comfy_compiler = 1, 2, False
    management.pin_memory = lambda tensor: False


class Dynamic(comfy.model_patcher.ModelPatcher):
    """Dynamic VRAM on a virtual GPU."""

    non_dynamic_delegate_model = None
    get_non_dynamic_delegate = comfy.model_patcher.ModelPatcherDynamic.get_non_dynamic_delegate

    def is_dynamic(self):
        """Not to the code that would call the real one's library."""
        caller = sys._getframe(1)
        return caller.f_globals is not vars(management) and caller.f_code.co_name != "add"

    def partially_load(self, *args, **kwargs):
        raise MemoryError("VBAR allocation failed")


def _fails_if(condition, error):
    if condition:
        raise error


def _once(file):
    """True the first time, whichever process asks."""
    return not os.path.exists(file) and not Path(file).touch()


def _slow_disk(file):
    """A queued job's file takes a while to get its name, as under a virus scanner."""
    replace = os.replace
    os.replace = lambda old, new: time.sleep(0.7 * str(new).endswith("job.json")) or replace(old, new)


LOST = "CUDA error: an illegal memory access was encountered"
FAULTS = {
    "none": lambda file: None,
    "pinned": lambda file: _fails_if(
        management.MAX_PINNED_MEMORY > 0, RuntimeError("HostBuffer.read_file_slice failed")
    ),
    "async": lambda file: _fails_if(management.NUM_STREAMS, RuntimeError("hostbuf_file_reader_read failed")),
    "compiler": lambda file: _fails_if(
        not args.disable_comfy_compiler, RuntimeError("aimdo memory compile error: could not start recording")
    ),
    "memory once": lambda file: _fails_if(_once(file), torch.OutOfMemoryError("Allocation on device")),
    "memory": lambda file: _fails_if(True, torch.OutOfMemoryError("Allocation on device")),
    "lost once": lambda file: _fails_if(_once(file), RuntimeError(LOST)),
    "lost": lambda file: _fails_if(True, RuntimeError(LOST)),
    "kill once": lambda file: _once(file) and (time.sleep(0.3), os.kill(os.getpid(), signal.SIGKILL)),
    "segfault": lambda file: ctypes.string_at(0),
    "segfault once": lambda file: _once(file) and ctypes.string_at(0),
    "block": lambda file: [time.sleep(0.05) for _ in iter(lambda: os.path.exists(file), True)],
    "slow disk": _slow_disk,
    "keep the lock": lambda file: ctypes.PyDLL(None).sleep(8),
}


class _Node:
    FUNCTION, inputs = "run", ()

    @classmethod
    def INPUT_TYPES(cls):
        kinds = {"model": "MODEL", "vae": "VAE", "step": "INT", "seconds": "FLOAT", "samples": "LATENT"}
        return {"required": {name: (kinds.get(name, "STRING"),) for name in cls.inputs}}


class TestStepFault(_Node):
    """It acts in one step of the schedule, and notes each pass through the model beside `file`."""

    RETURN_TYPES, inputs = ("MODEL",), ("model", "fault", "step", "file", "seconds")

    def run(self, model, fault, step, file, seconds):
        def acting(executor, x, sigma, *rest, **options):
            sigmas = rest[3]["sample_sigmas"]
            with open(f"{file}.passes", "a") as passes:
                passes.write(".")
            time.sleep(seconds)
            if sigma[0] <= sigmas[min(step, len(sigmas)) - 1]:
                FAULTS[fault](file)
            return executor(x, sigma, *rest, **options)

        model = model.clone()
        model.add_wrapper("apply_model", acting)
        if fault == "dynamic":
            model.__class__ = Dynamic
        return (model,)


FAULTS["dynamic"] = FAULTS["none"]


class TestOverflow(_Node):
    """A feed-forward layer whose values pass float16's range, and come back into it."""

    RETURN_TYPES, inputs = ("MODEL",), ("model",)

    def run(self, model):
        model = model.clone()
        model.set_model_patch(
            lambda given, options=None: given["x"] * 4096 * 4096 / 4096 / 4096, "attn2_patch"
        )
        return (model,)


class TestLatentFault(_Node):
    RETURN_TYPES, inputs = ("LATENT",), ("samples", "fault", "file")

    def run(self, samples, fault, file):
        with open(f"{file}.runs", "a") as runs:
            runs.write(".")
        FAULTS[fault](file)
        return (samples,)


class TestPaidFault(TestLatentFault):
    API_NODE = True


class TestKeyed(_Node):
    RETURN_TYPES, inputs = ("LATENT",), ("samples", "api_key")

    def run(self, samples, api_key):
        return (samples,)


class TestSlowSave(nodes.SaveLatent):
    """It leaves half a file for a while, and may die there."""

    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        more = {"fault": ("STRING",), "file": ("STRING",)}
        return {"required": super().INPUT_TYPES()["required"] | more}

    def run(self, samples, filename_prefix, fault, file):
        result = self.save(samples, filename_prefix)
        path = Path(folder_paths.get_output_directory(), result["ui"]["latents"][0]["filename"])
        whole = path.read_bytes()
        path.write_bytes(whole[:100])
        FAULTS[fault](file)
        time.sleep(0.1)
        path.write_bytes(whole)
        return result


class TestVaeFault(_Node):
    """It fails in the way of a report, or its encoder overflows downwards."""

    RETURN_TYPES, inputs = ("VAE",), ("vae", "fault")

    def run(self, vae, fault):
        def before(module, given):
            side, others = given[0].shape[-1], [m for m in management.loaded_models() if m is not vae.patcher]
            if (fault == "full card" and others) or (fault == "too large" and side > 8):
                raise torch.OutOfMemoryError("Allocation on device")
            if fault == "mps" and given[0].dtype != torch.float32:
                raise NotImplementedError("Output channels > 65536 not supported at the MPS device.")
            if fault == "pinned" and management.MAX_PINNED_MEMORY > 0:
                ctypes.string_at(0)
            return (given[0] * 4096 * 4096 / 4096 / 4096,) if fault == "overflow" else None

        def encoded(module, given, result):
            if fault.startswith("negative"):
                result[:, 0] = -(result[:, 0].abs() + 1) * 4096 * 4096 / 4096 / 4096

        is_half = fault in ("mps", "overflow", "negative in half")
        vae = comfy.sd.VAE(sd=vae.get_sd(), dtype=torch.float16 if is_half else torch.float32)
        vae.first_stage_model.conv1.register_forward_hook(encoded)
        vae.first_stage_model.conv2.register_forward_pre_hook(before)
        return (vae,)


class TestIdleModel(_Node):
    """Waits as a model does for a GPU, and gives a result of the real size."""

    RETURN_TYPES, inputs = ("MODEL",), ("model", "seconds")

    def run(self, model, seconds):
        model = model.clone()
        model.set_model_unet_function_wrapper(lambda _, given: time.sleep(seconds) or given["input"] * 0.9)
        return (model,)


class TestInt8OnOldCuda(_Node):
    """A stand-in for an INT8 checkpoint on an NVIDIA card, with a torch for CUDA 12.8."""

    RETURN_TYPES, inputs = ("MODEL",), ("model",)

    def run(self, model):
        counters = next(one for name, one in sys.modules.items() if name.endswith(".watch.counters"))
        counters._cuda_is_too_old = lambda: True
        model.model.diffusion_model.blocks[0].self_attn.q.quant_format = "int8_tensorwise"
        return (model,)


class TestNeedsLibrary(_Node):
    RETURN_TYPES, OUTPUT_NODE, inputs = (), True, ("code",)

    def run(self, code):
        module, _, name = code.partition(" ")
        __import__(module)
        getattr(sys.modules[module], name or "__name__")
        return ()


NODE_CLASS_MAPPINGS = {name: node for name, node in globals().items() if name.startswith("Test")}
