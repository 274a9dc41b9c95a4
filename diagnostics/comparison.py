"""Judge the timed runs of one workflow: what each accelerator gains, and whether that is beyond the noise."""

import math
import re
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

from ..faults import join, say
from .report import printable

LABELS = {
    "plain": say("compare.plain"),
    "attention": say("compare.attention"),
    "compiled": say("compare.as-well"),
}
# Runs follow one another, and a card's speed drifts by about this much as it warms.
_DRIFT = 0.03
# Student's t at 95%, by the number of paired steps. Beyond these it is about 2.1.
_T = {2: 12.7, 3: 4.3, 4: 3.2, 5: 2.8, 6: 2.6, 7: 2.4, 8: 2.4, 9: 2.3, 10: 2.3}
_LOW_PSNR = 25
_NAMES = {"attention": say("compare.attention"), "compile": say("compare.compiling")}
_ADVICE = {
    (True, True): say("compare.use-both"),
    (True, False): say("compare.use-attention"),
    (False, True): say("compare.use-compile"),
    (False, False): say("compare.use-neither"),
}


@dataclass
class Variant:
    """One way of running the workflow, over all its runs."""

    name: str
    steps: dict[tuple[int, str, int], float] = field(default_factory=dict)  # by round, node and step
    seconds: list[float] = field(default_factory=list)  # of each whole run
    loading_seconds: float = 0.0  # the first run's time outside steps, trials and compiling
    trial_seconds: float = 0.0
    compile_seconds: float = 0.0
    peak_bytes: int = 0
    other_load: float = 0.0  # the share of the cores that other programs took during its steps
    accelerated: bool = False  # whether what it adds to the variant before really ran
    summary: str = ""  # of that guard
    findings: list[dict[str, Any]] = field(default_factory=list)
    images: list[dict[str, str]] = field(default_factory=list)  # for ComfyUI's /view
    psnr: float | None = None  # against the plain run; infinite where they are the same


def judge(plain: Variant, attention: Variant, compiled: Variant, advises: bool = True) -> dict[str, Any]:
    """Only a way of running that was timed is recommended."""
    if attention.accelerated:
        gains = {"attention": _gain(attention, plain), "compiled": _gain(compiled, attention)}
    else:  # Then the two did the same work, and what lies between them is noise.
        drift = abs(_gain(replace(attention, accelerated=True), plain)["saved"] or 0)
        gains = {"attention": _gain(attention, plain), "compiled": _gain(compiled, plain, drift)}
    is_faster = [gain["verdict"] == "faster" for gain in gains.values()]
    chosen = compiled if is_faster[1] and _gain(compiled, plain)["verdict"] == "faster" else None
    chosen = chosen or (attention if is_faster[0] else plain)
    use = {"attention": chosen is not plain and attention.accelerated, "compile": chosen is compiled}
    lines = [*map(_told, _NAMES.values(), gains.values())]
    if not advises or all(gain["saved"] is None for gain in gains.values()):
        use, lines = {}, [*lines * advises, say("compare.no-advice")]
    else:
        lines.append(_ADVICE[use["attention"], use["compile"]])
        lines += [say("compare.picture-changes")] * (chosen.psnr is not None and chosen.psnr < _LOW_PSNR)
    runs = [_row(one) | gains.get(one.name, {}) for one in (plain, attention, compiled)]
    return {"runs": runs, "recommendation": {"use": use, "text": join("\n", lines)}}


def as_markdown(result: dict[str, Any]) -> str:
    def number(value: float | None, unit: str) -> str:
        return "" if value is None else f"{value:.3g} {unit}"

    rows = [
        ("Run", "Step", "Spread", "Steps timed", "Peak memory", "PSNR", "Loading", "Trials", "Compiling"),
        ("---",) * 9,
        *(
            (
                LABELS[run["name"]] + " (not in use)" * (run.get("verdict") == "did not run"),
                *(number(run[name], "s") for name in ("step_seconds", "spread_seconds")),
                str(run["steps"]),
                number(run["peak_bytes"] / 2**30, "GB"),
                "identical" if run["identical"] else number(run["psnr"], "dB"),
                *(number(run[f"{name}_seconds"], "s") for name in ("loading", "trial", "compile")),
            )
            for run in result["runs"]
        ),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    said = " ".join([*result["recommendation"]["text"].split("\n"), *result["notes"]])
    found = (
        f"- {LABELS[run['name']]}: {one['title']} (`{one['id']}`). {one['impact']}"
        for run in result["runs"]
        for one in run["findings"]
    )
    where = ", ".join(filter(None, [re.sub(r"[^\w .()-]", "", result.get("name", "")), result["device"]]))
    return printable(
        "\n\n".join(filter(None, ["## AccelGuard comparison", where, table, said, "\n".join(found)])) + "\n"
    )


def _row(one: Variant) -> dict[str, Any]:
    times, identical = list(one.steps.values()), one.psnr == math.inf
    return vars(one) | {
        "steps": len(times),
        "step_seconds": statistics.fmean(times) if times else None,
        "spread_seconds": statistics.stdev(times) if len(times) > 1 else None,
        "identical": identical,
        "psnr": None if identical else one.psnr,
    }


def _gain(new: Variant, old: Variant, drift: float = 0.0) -> dict[str, Any]:
    """Step is set against step, since two samplers of one workflow may work at different sizes."""
    shared = [key for key in new.steps if key in old.steps]
    if not new.accelerated or len(shared) < 2:
        verdict = "too few steps" if new.accelerated else "did not run"
        return {"verdict": verdict, "saved": None, "repaid_after": None, "against": old.name}
    saved = [old.steps[key] - new.steps[key] for key in shared]
    before = statistics.fmean(old.steps[key] for key in shared)
    mean = statistics.fmean(saved)
    scatter = _T.get(len(saved), 2.1) * statistics.stdev(saved) / math.sqrt(len(saved))
    # Other programs can take as much of a step's time as they took of the cores.
    noise = max(scatter, _DRIFT * before, drift * before) + abs(old.other_load - new.other_load) * before
    verdict = "within the noise" if abs(mean) <= noise else "faster" if mean > 0 else "slower"
    cost = new.trial_seconds + new.compile_seconds
    repaid = math.ceil(cost / mean) if verdict == "faster" else None
    return {"verdict": verdict, "saved": mean / before, "repaid_after": repaid, "against": old.name}


def _told(what: str, gain: dict[str, Any]) -> str:
    share = abs(round(100 * (gain["saved"] or 0)))
    said = {
        "did not run": say("compare.did-not-run", what=what),
        "too few steps": say("compare.too-few-steps", what=what),
        "within the noise": say("compare.within-noise", what=what),
        "slower": say("compare.slower", what=what, share=share, base=LABELS[gain["against"]]),
        "faster": say("compare.faster", what=what, share=share, base=LABELS[gain["against"]]),
    }[gain["verdict"]]
    return say("compare.repaid", gain=said, steps=gain["repaid_after"]) if gain["repaid_after"] else said
