"""The ways to run a job, fastest first."""

from collections.abc import Callable, Iterator

from . import library
from .job import Job, Mode, Plan, dtype_name

_TILES = (256, 128, 64)


def native(job: Job) -> Mode:
    return Mode(str(job.device), dtype_name(job.dtype), library.is_on(str(job.device)))


def plans(job: Job, step: str, works: Callable[[Mode], bool]) -> Iterator[Plan]:
    """The plans of one step, or of all. Two may be the same, as where the VAE is already in float32."""
    usual = native(job)
    # Not bfloat16: it would round float16 weights, and it mostly runs the same half-precision kernels.
    modes = [
        Mode(usual.device, dtype, on) for dtype in (usual.dtype, "float32") for on in (usual.library, False)
    ]
    for name, mode in zip(("native", "library off", "float32", "float32"), modes, strict=True):
        if step in ("auto", name):
            yield Plan(name, mode)
    if step == "auto" and _tiles(job):
        # Every mode has failed at full size, so tiles keep the earlier steps' precautions.
        safest = next(filter(works, reversed(modes)), None)
        yield from (Plan("tiles", safest, tile) for tile in _tiles(job) if safest)
    if step == "tiles":
        fastest = next(filter(works, modes), usual)
        yield from (Plan("tiles", fastest, tile) for tile in _tiles(job) or [0])
    if step in ("auto", "cpu"):
        yield Plan("cpu", Mode("cpu", "float32", library.is_on("cpu")))
        yield Plan("cpu", Mode("cpu", "float32", False), max(_tiles(job), default=0))


def is_far_from(plan: Plan, fatal: Plan, job: Job) -> bool:
    """Whether `plan` changes all that it can. After a death that no rehearsal repeats, only that is safe."""
    if plan.step == "cpu":
        return True
    if _tiles(job):
        return bool(plan.tile) and not fatal.tile
    return plan.mode.dtype == "float32" and not plan.mode.library


def describe(plan: Plan) -> str:
    """Such as "float32 on cuda:0, MIOpen off, in tiles of 256 pixels"."""
    mode = plan.mode
    words = f"{mode.dtype} on {mode.device}"
    if library.is_on(mode.device) and not mode.library:
        words += f", {library.name(mode.device)} off"
    return f"{words}, in tiles of {plan.tile} pixels" if plan.tile else words


def _tiles(job: Job) -> list[int]:
    return [tile for tile in _TILES if 2 * tile <= job.side]
