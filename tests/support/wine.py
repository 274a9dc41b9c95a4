"""A Windows Python under Wine. docs/wine.md says how to set one up; without it, tests skip.

Import the `wine` fixture into a test module or a conftest, and mark the tests `wine`.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from .needs import lacks

PACK = Path(__file__).resolve().parent.parent.parent
DEFAULT = Path.home() / ".cache/accelguard-wine/python/python.exe"
# A Windows program must not be led to this machine's compilers or to the test run's own settings.
_LEFT_OUT = ("CC", "CXX", "CUDA", "PYTHON", "TRITON_", "TORCHINDUCTOR_", "SHELL", "CONDA", "VIRTUAL_ENV")
_LOAD_PACK = "import runpy; runpy.run_path({!r})['load_pack']()\n"


def windows_path(path):
    return "Z:" + os.path.abspath(path).replace("/", "\\")


@dataclass(frozen=True)
class Wine:
    python: Path
    prefix: Path

    def batch(self, file, **options):
        """Start a .bat file, as a double click does."""
        return self.run("/c", file.name, program="cmd", cwd=file.parent, **options)

    def run(self, *arguments, env=None, timeout=180, program=None, cwd=None):
        """Run the Windows Python. Linux keeps only 8 bits of an exit code: read longer ones inside Wine."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_OUT)}
        if home := variables.get("ACCELGUARD_HOME"):
            variables["ACCELGUARD_HOME"] = windows_path(home)
        variables |= {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe=d",
            "KMP_AFFINITY": "disabled",
            "PYTHONIOENCODING": "utf-8",
        }
        # All three streams are pipes, because Wine 8 gives Python no usable handle for a Linux file.
        return subprocess.run(
            ["wine", program or str(self.python), *map(str, arguments)],
            input="\n",
            cwd=cwd,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**variables, **(env or {})},
            timeout=timeout,
        )

    def command(self, *arguments, **options):
        """`python <pack folder> ...`, as a user with nothing installed runs it."""
        return self.run(windows_path(PACK), *arguments, **options)

    def script(self, source, **options):
        """Run Python source in which `accelguard` can be imported."""
        return self.run("-c", _LOAD_PACK.format(windows_path(PACK / "__main__.py")) + source, **options)

    def embedded(self, folder, without=()):
        """The same Python laid out like ComfyUI's portable build: a ._pth file, no `include`, no `libs`.

        With `without`, it has a site-packages of its own, which lacks those libraries.
        """
        source, target = self.python.parent, Path(folder, "python_embeded")
        target.mkdir(parents=True)
        for file in (self.python, *source.glob("*.dll"), *source.glob("Library/bin/*.dll")):
            shutil.copy(file, target)
        linked = [*source.glob("Lib/*"), *source.glob("Lib/site-packages/*")] if without else [source / "Lib"]
        for path in (source / "DLLs", *linked):
            if not path.name.startswith(("site-packages", *without)):
                (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                (target / path.relative_to(source)).symlink_to(path)
        (library,) = source.glob("python3??.dll")
        (target / f"{library.stem}._pth").write_text("Lib\nDLLs\n.\nimport site\n")
        return Wine(target / self.python.name, self.prefix)


@pytest.fixture(scope="session")
def wine():
    named = os.environ.get("ACCELGUARD_WINE_PYTHON")
    python = Path(named or DEFAULT)
    if named:
        assert python.is_file(), f"ACCELGUARD_WINE_PYTHON={named} is not a file"
    if not (shutil.which("wine") and python.is_file()):
        lacks("Wine", "see docs/wine.md")
    return Wine(python, Path(os.environ.get("WINEPREFIX") or python.parent.parent / "prefix"))
