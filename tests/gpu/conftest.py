import os

import pytest
import torch

from support.needs import lacks


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if not (os.environ.get("ACCELGUARD_TEST_GPU") and torch.cuda.is_available()):
        lacks("a GPU", "on one, run benchmarks/gpu.py")
