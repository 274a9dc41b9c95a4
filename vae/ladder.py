"""The ways to run a call, fastest first."""

from collections.abc import Callable, Iterator

from ..faults import join, say
from . import library
from .call import Mode, Plan, VAECall, dtype_name

_TILES = (256, 128, 64)


def native(call: VAECall) -> Mode:
    return Mode(str(call.device), dtype_name(call.dtype), library.is_on(str(call.device)))


def plans(call: VAECall, step: str, works: Callable[[Mode], bool]) -> Iterator[Plan]:
    """The plans of one step, or of all. Two may be the same, as where the VAE is already in float32."""
    usual = native(call)
    # Not bfloat16: it would round float16 weights, and it mostly runs the same half-precision kernels.
    modes = [
        Mode(usual.device, dtype, on) for dtype in (usual.dtype, "float32") for on in (usual.library, False)
    ]
    for name, mode in zip(("native", "library off", "float32", "float32"), modes, strict=True):
        if step in ("auto", name):
            yield Plan(name, mode)
    if step == "auto" and _tiles(call):
        # Every mode has failed at full size, so tiles keep the earlier steps' precautions.
        safest = next(filter(works, reversed(modes)), None)
        yield from (Plan("tiles", safest, tile) for tile in _tiles(call) if safest)
    if step == "tiles":
        fastest = next(filter(works, modes), usual)
        yield from (Plan("tiles", fastest, tile) for tile in _tiles(call) or [0])
    if step in ("auto", "cpu"):
        yield Plan("cpu", Mode("cpu", "float32", library.is_on("cpu")))
        yield Plan("cpu", Mode("cpu", "float32", False), max(_tiles(call), default=0))


def is_far_from(plan: Plan, fatal: Plan, call: VAECall) -> bool:
    """Whether `plan` changes all that it can. After a death that no trial repeats, only that is safe."""
    if plan.step == "cpu":
        return True
    if _tiles(call):
        return bool(plan.tile) and not fatal.tile
    return plan.mode.dtype == "float32" and not plan.mode.library


def describe(plan: Plan) -> str:
    """Such as "float32 on cuda:0, MIOpen off, in tiles of 256 pixels"."""
    mode = plan.mode
    words = [say("vae.mode", dtype=mode.dtype, device=mode.device)]
    if library.is_on(mode.device) and not mode.library:
        words.append(say("vae.library-off", library=library.name(mode.device)))
    return join(", ", [*words, say("vae.in-tiles", size=plan.tile) if plan.tile else ""])


def _tiles(call: VAECall) -> list[int]:
    return [tile for tile in _TILES if 2 * tile <= call.side]
