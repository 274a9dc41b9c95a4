"""The compile node against plain jobs and KJNodes' node, in a real ComfyUI on the CPU.

    python benchmarks/host.py [part ...]

The parts are background, peer, shield, scaling, load and soak.
It finds ComfyUI and KJNodes as the host tests do. Each side has its own server, caches and temporary folder.
"""

import contextlib
import functools
import itertools
import json
import math
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import common
import psutil

sys.path.insert(0, str(common.ROOT / "tests"))

from support.comfy import Comfy, find_pack, sage_release
from support.compiling import tool
from support.graphs import distance, node, sampling
from support.packs import kj_compile

OURS = {"compile": node("AccelGuardCompile", wait=True)}
NOT_WAITING = {"compile": node("AccelGuardCompile")}
PEER = kj_compile()
FIRST = {"width": 384, "height": 384, "tokens": 77, "steps": 4}
NEW_SIZES = [
    [FIRST | {"width": 304 + 32 * n, "height": height} for height in (384, 448, 512)] for n in range(5)
]
LONG, LONG_SECONDS = {"width": 768, "height": 768, "tokens": 77}, 30
STARTS, JOBS, ROUNDS = 4, 6, 50
Row = tuple[object, ...]


@contextlib.contextmanager
def server(peer: bool = False, **env: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as scratch:
        temp = Path(scratch, "tmp")
        temp.mkdir()
        packs = [find_pack("ComfyUI-KJNodes"), common.ROOT / "benchmarks/step_timer"] if peer else []
        # Python keeps its bytecode, as it does for users.
        env = {"ACCELGUARD_ENABLED": "0" if peer else "1", "PYTHONDONTWRITEBYTECODE": "", **env}
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temp))
        with Comfy(Path(scratch, "base"), env=env, packs=packs) as comfy:
            yield comfy


def seconds(comfy: Any, model: str, patches: Any, **size: Any) -> float:
    job = comfy.finish(sampling(model, patches, **size))
    if patches is OURS and not job.text("compile").startswith("Compiled"):
        raise SystemExit(f"The guard did not compile: {job.text('compile')}")
    return float(job.seconds)


def side_by_side(ours: Any, theirs: Any, model: str, size: dict[str, int]) -> tuple[float, float]:
    return seconds(ours, model, OURS, **size), seconds(theirs, model, PEER, **size)


def median(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    """The pair with the middle ratio. A machine's speed drifts, and does so for both of a pair."""
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]


def row(model: str, name: str, ours: float, theirs: float, target: float) -> Row:
    return model, name, ours, theirs, ours / theirs, target, "yes" if ours / theirs <= target else "no"


def peer() -> Iterator[Row]:
    for model in ("wan", "flux"):
        with server() as ours, server(peer=True) as theirs:
            each = functools.partial(side_by_side, ours, theirs, model)
            yield row(model, "First run, cold cache", *each(FIRST), 0.75)
            sets = [[each(size) for size in sizes] for sizes in NEW_SIZES]
            mine, other = median([(sum(a for a, _ in three), sum(b for _, b in three)) for three in sets])
            yield row(model, "Three new sizes", mine, other, 1.1)
            mine, other = median([each(FIRST | {"steps": 20}) for _ in range(21)])
            yield row(model, "Settled step", mine / 20, other / 20, 1.02)
            latents = [ours.finish(sampling(model, patches, **FIRST)).latent for patches in (OURS, None)]
            if distance(*latents) > 1e-4:
                raise SystemExit("The compiled latent is not eager's.")
            restarts = []
            for _ in range(3):
                ours.restart(), theirs.restart()
                restarts.append(each(FIRST))
            yield row(model, "First run after a restart", *median(restarts), 0.6)


def background() -> Iterator[Row]:
    for model in ("wan", "flux"):
        with server() as comfy, tempfile.TemporaryDirectory() as folder:
            yield from long_jobs(comfy, model, Path(folder))


def long_jobs(comfy: Any, model: str, folder: Path) -> Iterator[Row]:
    """Each is set against the mean of the plain jobs before and after its pair."""
    _, few, more = (seconds(comfy, model, None, **LONG, steps=steps) for steps in (2, 2, 12))
    step = (more - few) / 10
    size = LONG | {"steps": round(LONG_SECONDS / step)}
    failing, hanging = (
        tool(folder / name, "g++ (GCC) 12.2.0", body) for name, body in (("a", "exit 1"), ("b", "sleep 900"))
    )

    def run(name: str, target: float, compiler: str) -> tuple[str, float, float]:
        """With `compiler`, it is the first job after a restart."""
        if compiler:
            comfy.env["CXX"] = compiler
            comfy.restart()
        job = comfy.finish(sampling(model, NOT_WAITING, **size))
        guard = job.guard("compile")
        if compiler != hanging:
            comfy.wait_for_background()
        if name in ("Graphs ready", "After a restart") and guard["figures"]["from_step"] != 1:
            raise SystemExit(f"The graphs were not used: {guard['summary']}")
        print(size["steps"], "steps:", guard["summary"], file=sys.stderr)
        return name, job.seconds, target

    before = seconds(comfy, model, None, **size)
    for pair in (
        [("Cold", 1.2, "g++"), ("Graphs ready", 1.0, "")],
        [("After a restart", 1.2, "g++"), ("No compiler", 1.2, "/nowhere/g++")],
        [("Failing compiler", 1.2, failing), ("Hanging compiler", 1.2, hanging)],
    ):
        ours, after = [run(*case) for case in pair], seconds(comfy, model, None, **size)
        yield from (row(model, name, took, (before + after) / 2, target) for name, took, target in ours)
        before = after


def shield() -> Iterator[Row]:
    """The ratio is the median over rounds of four steps. It is met only if all its 95% interval is."""
    with server(peer=True, ACCELGUARD_ENABLED="1", ACCELGUARD_KEEP_AFTER="0") as comfy:
        cases = itertools.product(("wan", "flux"), (False, True))
        pairs: dict[tuple[str, bool], list[tuple[float, float]]] = {case: [] for case in cases}
        # Where a process puts its memory moves the ratio by more than the shield does.
        for start in range(STARTS):
            if start:
                comfy.restart()
            for (model, records), found in pairs.items():
                comfy.post("/accelguard/settings", {"resume": records})
                found += shielded_and_bare(comfy, model)
    for (model, records), found in pairs.items():
        name = f"KJNodes' settled step, shielded{' and recorded' * records}, against bare"
        ratios, reach = sorted(ours / bare for ours, bare in found), math.ceil(0.98 * len(found) ** 0.5)
        low, high = ratios[len(found) // 2 - reach], ratios[len(found) // 2 + reach]
        *cells, _ = row(model, name, *median(found), 1.02)
        cells[4] = f"{cells[4]:.4f} ({low:.4f} to {high:.4f})"
        yield *cells, "yes" if high <= 1.02 else "no" if low > 1.02 else "cannot tell"


def shielded_and_bare(comfy: Any, model: str) -> list[tuple[float, float]]:
    file = comfy.base / "steps.json"
    timed = PEER | {"timer": node("StepTimer", file=str(file))}
    comfy.finish(sampling(model, timed, **FIRST | {"steps": 16}))
    pairs = []
    for _ in range(JOBS):
        job = comfy.finish(sampling(model, timed, **FIRST | {"steps": 4 * ROUNDS}))
        made = job.guard("sampler")["figures"]
        if made["compiled_blocks"] != made["blocks"] or made["graphs_built"] or made["unverified_blocks"]:
            raise SystemExit(f"The shield had not settled: {job.guard('sampler')['summary']}")
        each = iter(json.loads(file.read_text()))
        pairs += [((a + d) / 2, (b + c) / 2) for a, b, c, d in zip(each, each, each, each, strict=True)]
    return pairs


def scaling() -> Iterator[Row]:
    def compile_seconds(model: str, **size: Any) -> float:
        with server() as comfy:
            seconds(comfy, "wan_old", OURS, width=64, height=64)  # pays for the toolchain's trial and imports
            job = {"tokens": 77, "steps": 1, "height": 256, **size}
            return seconds(comfy, model, OURS, **job) - seconds(comfy, model, OURS, **job)

    small = compile_seconds("wan", width=256)
    yield row("wan", "Compile time, 80 blocks against 8", compile_seconds("wan_deep", width=256), small, 1.5)
    yield row("wan", "Compile time, 2560 tokens against 256", compile_seconds("wan", width=2560), small, 1.5)


def load() -> Iterator[Row]:
    timer = str(common.ROOT / "benchmarks/startup_timer")
    with server(PYTHONPROFILEIMPORTTIME="1", PYTHONPATH=timer) as comfy:
        for _ in range(4):
            comfy.restart()
        log = comfy.log
    for name, what in (("Raising the shield", r"prestartup_script\.py"), ("Importing the nodes", "nodes")):
        times = re.findall(rf"(\d+) \| \S*custom_nodes.accelguard.{what}$", log, re.MULTILINE)
        yield row("none", f"{name}, against 50 ms", statistics.median(map(int, times)) / 1e6, 0.05, 1.0)


def soak() -> Iterator[Row]:
    with server(TRITON_INTERPRET="1", PYTHONPATH=str(sage_release("1.0.6"))) as comfy:
        process = psutil.Process(comfy.process.pid)

        def usage() -> dict[str, float]:
            # The records of jobs grow up to a cap of their own.
            state = [p for p in comfy.home.rglob("*") if p.is_file() and p.parent.name != "jobs"]
            return {
                "memory, MB": process.memory_info().rss / 2**20,
                "open files": len(process.open_files()),
                "threads and child processes": process.num_threads() + len(process.children(recursive=True)),
                "state files": len(state),
            }

        marks = []
        for number in range(240):
            model = ("wan", "flux")[number % 2]
            lora = node("LoraLoaderModelOnly", lora_name=f"{model}.safetensors", strength_model=number / 240)
            block = node("TestPatch", kind="replace_block", amount=1 - number / 999)
            patches = {"patch": (lora, block, node("AccelGuardAttention", kernel="sage"))[number % 3]}
            # Sizes that Sage declines, but for a few, since its interpreter is slow.
            width, height = 80 + 16 * (number % 7), 80 + 32 * (number % 4)
            size = {"width": width, "height": height, "tokens": 7 + number % 11}
            size = {"width": 128, "height": 128} if number % 21 == 2 else size
            comfy.finish(sampling(model, patches | OURS, seed=number, **size))
            if number in (39, 239):
                marks.append(usage())
        for name, before in marks[0].items():
            yield row("both", f"After 200 more jobs: {name}", marks[1][name], before, 1.02)
        comfy.post("/free", {"unload_models": True, "free_memory": True})
        left = comfy.finish({"count": node("TestCountBlocks")}).outputs["count"]["blocks"][0]
        yield "both", "Blocks left in memory after unloading", left, "", "", 0, "no" if left else "yes"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (background, peer, shield, scaling, load, soak)}
    chosen = sys.argv[1:] or list(parts)
    if set(chosen) - set(parts) or ({"peer", "shield"} & set(chosen) and not find_pack("ComfyUI-KJNodes")):
        sys.exit(__doc__)
    rows = []
    for found in (found for name in chosen for found in parts[name]()):
        print(found, file=sys.stderr, flush=True)
        rows.append(found)
    header = ("Model", "Measure", "AccelGuard", "Against", "Ratio", "Target", "Met")
    print(common.machine(), "", common.table(header, rows), sep="\n")
