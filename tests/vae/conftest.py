import json
import runpy

import pytest
import torch

from support.comfy import SUPPORT


@pytest.fixture
def breaks(tmp_path, monkeypatch):
    """Break convolutions in this process and in its children."""
    folder, rule = SUPPORT / "broken_convolution", tmp_path / "rule.json"
    monkeypatch.setenv("BROKEN_CONVOLUTION", str(rule))
    monkeypatch.setenv("PYTHONPATH", str(folder))
    for name in ("conv2d", "conv3d"):  # so that they are put back
        monkeypatch.setattr(torch.nn.functional, name, getattr(torch.nn.functional, name))
    runpy.run_path(str(folder / "sitecustomize.py"))
    return lambda action=None, **calls: rule.write_text(json.dumps({"action": action, **calls}))
