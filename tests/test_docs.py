"""The Python examples of the docs run as they are written, each page in a process of its own."""

import re
import subprocess
import sys

import pytest

from support.comfy import PACK
from support.logs import LOGS

EXAMPLES = {
    page.name: examples
    for page in sorted([PACK / "README.md", *PACK.glob("docs/*.md")])
    if (examples := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S))
}
LOAD = f"import runpy; runpy.run_path({str(PACK / '__main__.py')!r})['load_pack']()"
TENSORS = """
import torch
from torch.nn.functional import scaled_dot_product_attention as exact
torch.set_grad_enabled(False)
torch.manual_seed(0)
q, k, v, noise = torch.randn(4, 1, 2, 128, 64)
"""
# By page: what its examples take for granted, and what must hold after them.
AROUND = {
    "attention.md": (
        f"{TENSORS}mask = torch.rand(128, 128) > 0.2\nmodel = lambda x: attend(x, k, v)",
        """
torch.testing.assert_close(out, exact(q, k, v, attn_mask=mask, scale=0.1), atol=0.02, rtol=0)
for _ in range(20):
    noise = exact(noise, k, v)
torch.testing.assert_close(latent, noise, atol=0.02, rtol=0)
assert attend.status().figures["calls"] >= 20
""",
    ),
    "compile.md": (
        f"""{TENSORS}
class Model(torch.nn.Sequential):
    def decode(self, z):
        return self(z)
block = lambda: torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU())
model, vae = Model(block(), block()), Model(block(), block())
x, z = q, k
""",
        """
torch.testing.assert_close((out, image), (model(x), vae.decode(z)))
assert fast.status().figures["compiled_blocks"] == 2, fast.status()
""",
    ),
    "doctor.md": ("", "assert ('import torch', 'ok') in [check[:2] for check in found.checks]"),
    "explain.md": ("", ""),
    "shield.md": (f"{TENSORS}q, k, v = q.half(), k.half(), v.half()", "assert status.figures['calls'] == 1"),
}
ELLIPSIS = "from sageattention import sageattn; sageattn(q, k, v)"  # the caller's own code
PRINTED = {"doctor.md": "checks passed", "explain.md": "(`python-headers-missing`)", "shield.md": "Sage"}


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted({*EXAMPLES, *AROUND}))
def test_the_examples_run(page, tmp_path):
    before, after = AROUND[page]
    source = re.sub(r"(?m)^\.\.\.$", ELLIPSIS, "\n".join([LOAD, before, *EXAMPLES[page], after]))
    (tmp_path / "example.py").write_text(source, encoding="utf-8")
    (tmp_path / "comfyui.log").write_text(LOGS["gcc-python-h"], encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() and PRINTED.get(page, "") in done.stdout
