"""What is known of the machine that a fix is written for. An unknown fact is empty."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    system: str = ""  # windows, linux or macos
    python: str = ""  # the full path of the interpreter
    python_kind: str = ""  # portable, desktop, venv, conda or system
    python_version: str = ""  # 3.12.7
    shell: str = ""  # cmd, powershell or posix
    wsl: bool = False
    torch: str = ""  # 2.6.0+cu126
    triton: str = ""
    sage: str = ""
    gpu_vendor: str = ""  # nvidia, amd, intel or apple
    gpu_name: str = ""
    gpu_arch: str = ""  # sm120 or gfx1100
    driver: str = ""  # 576.02

    @classmethod
    def here(cls) -> "Machine":
        """This process, as far as it is known without importing or starting anything."""
        return cls(python=sys.executable)
