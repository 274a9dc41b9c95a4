import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from accelguard.faults import recognise

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="induces the faults of a Linux toolchain")


@pytest.mark.slow
def test_faults_induced_in_the_real_libraries(tmp_path):
    env = {**os.environ, "TRITON_INTERPRET": "0", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    script = Path(__file__).with_name("induce.py")
    subprocess.run([sys.executable, script, tmp_path], env=env, check=True, timeout=600)
    texts = json.loads((tmp_path / "texts.json").read_text())
    assert len(texts) > 15 and "did not fail" not in texts.values()
    found = {name: [match.fault for match in recognise(text)] or ["none"] for name, text in texts.items()}
    assert found == {name: name.split()[:1] for name in texts}


def test_a_real_segmentation_fault():
    code = "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(0)"
    died = subprocess.run([sys.executable, "-X", "faulthandler", "-c", code], capture_output=True, text=True)
    assert recognise(died.stderr)[0].fault == "native-crash"
    assert recognise(f"The process ended with exit code {died.returncode}.")[0].fault == "native-crash"
