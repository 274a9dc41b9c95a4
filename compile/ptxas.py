"""The ptxas programs on this machine, any of which may take the place of one that fails."""

import glob
import os
import shutil
import sys


def programs() -> list[str]:
    """Triton's own first, then those of NVIDIA's wheels and toolkits."""
    toolkits = filter(None, map(os.environ.get, ("CUDA_PATH", "CUDA_HOME")))
    packages = ("triton/backends/nvidia", "nvidia/*")
    folders = [
        *(f"{glob.escape(entry)}/{package}" for package in packages for entry in sys.path),
        *map(glob.escape, toolkits),
        "/usr/local/cuda*",
        "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/*",
    ]
    found = [path for folder in folders for path in sorted(glob.glob(f"{folder}/bin/ptxas*"))]
    return list(dict.fromkeys(map(os.path.realpath, filter(None, [*found, shutil.which("ptxas")]))))
