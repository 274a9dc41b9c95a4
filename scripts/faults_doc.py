"""Write docs/faults.md from the catalogue."""

import runpy
from pathlib import Path

PACK = Path(__file__).resolve().parent.parent
if __name__ == "__main__":
    runpy.run_path(str(PACK / "__main__.py"))["load_pack"]()

from accelguard.faults import CATALOGUE, Machine, finding  # noqa: E402

PAGE = PACK / "docs" / "faults.md"
EXAMPLE = Machine(
    system="windows",
    python=r"C:\ComfyUI_windows_portable\python_embeded\python.exe",
    python_kind="portable",
    python_version="3.12.10",
    shell="cmd",
    torch="2.9.1+cu130",
    gpu_vendor="nvidia",
    gpu_name="NVIDIA GeForce RTX 4090",
    gpu_arch="sm89",
)
HEAD = f"""# Faults

Every finding of the nodes, `accelguard doctor` and `accelguard explain` has one of these ids.
`python scripts/faults_doc.py` writes this page from the catalogue in `faults/entries`.

A fix is written for the machine that has the fault. Those shown here are for the portable Windows build
with Python {EXAMPLE.python_version}, torch {EXAMPLE.torch} and an RTX 4090. The severity is the usual one:
a fault that the job survived is reported more mildly.
"""


def render() -> str:
    findings = [finding(fault_id, "", EXAMPLE) for fault_id in sorted(CATALOGUE)]
    rows = [f"| [`{found.id}`](#{found.id}) | {found.severity} | {found.title} |" for found in findings]
    parts = [HEAD.rstrip(), "\n".join(["| Id | Severity | Fault |", "|---|---|---|", *rows])]
    for found in findings:
        parts += [f"## {found.id}", f"**{found.title}.** {found.impact}", *f"Fix: {found.fix}".split("\n")]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
