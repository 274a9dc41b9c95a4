"""How far two runs' previews are apart."""

import math
from pathlib import Path

import folder_paths
import numpy as np
from PIL import Image


def psnr(first: list[dict[str, str]], second: list[dict[str, str]]) -> float | None:
    """In dB, over all frames, of the 8-bit pictures that the user sees. None if they cannot be paired."""
    errors = []
    for a, b in zip(map(_pixels, first), map(_pixels, second), strict=False):
        if a.shape != b.shape:
            return None
        errors.append(float(np.mean(np.square(a - b))))
    if not errors or len(first) != len(second):
        return None
    return 10 * math.log10(255**2 * len(errors) / sum(errors)) if any(errors) else math.inf


def _pixels(image: dict[str, str]) -> np.ndarray:
    with Image.open(Path(folder_paths.get_temp_directory(), image["subfolder"], image["filename"])) as file:
        return np.asarray(file.convert("RGB"), dtype=np.float32)
