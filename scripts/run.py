"""Run the demo, the tests or the linters in the pack's own virtual environment, made on first use.

    python scripts/run.py demo
    python scripts/run.py test [pytest arguments]
    python scripts/run.py all [pytest arguments]
    python scripts/run.py quick [pytest arguments]
    python scripts/run.py lint

Nothing is installed into the Python that runs this file, so a ComfyUI's own Python is safe to use.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
# Each gets a folder of its own, which a test puts on the path.
RELEASES = (
    *("sageattention==1.0.3", "sageattention==1.0.5", "sageattention==1.0.6"),
    *("xformers==0.0.36", "comfy-kitchen==0.2.44"),
)
# tests/conftest.py makes the groups, and puts them in order.
PYTEST = ("-m", "pytest", "--numprocesses=2", "--dist=loadgroup", "--no-loadscope-reorder")
# These would send pip's files, or Python's imports, into another environment.
REDIRECTS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON", "PYTHONHOME", "PYTHONPATH")


def python(*arguments: str, cwd: Path = ROOT) -> None:
    env = {name: value for name, value in os.environ.items() if name not in REDIRECTS}
    if status := subprocess.call([PYTHON, *arguments], cwd=cwd, env=env):
        sys.exit(status)


def set_up(extra: str) -> None:
    stamp = VENV / f"{extra}.installed"
    wanted = f"{ROOT} {RELEASES}".encode() + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    if not Path(PYTHON).exists() and subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
        sys.exit("This Python cannot make a virtual environment. Use Python 3.10 or later from python.org.")
    print(f"Installing into {VENV}. The first time, torch makes this a download of several GB.", flush=True)
    python("-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    for release in RELEASES if extra == "test" else ():
        target = str(VENV / "releases" / release.replace("==", "-"))
        options = ("--quiet", "--no-deps", "--upgrade", "--target", target)
        python("-m", "pip", "install", *options, release)
    stamp.write_bytes(wanted)


def lint() -> None:
    python("-m", "ruff", "check", ".")
    python("-m", "ruff", "format", "--check", ".")
    # mypy takes a package's name from its folder, and a clone's folder can be called anything.
    with tempfile.TemporaryDirectory() as scratch:
        left_out = shutil.ignore_patterns(".*", "tests", "build", "node_modules", "__pycache__")
        shutil.copytree(ROOT, Path(scratch, "accelguard"), ignore=left_out)
        options = ("--config-file", str(ROOT / "pyproject.toml"), "--cache-dir", str(ROOT / ".mypy_cache"))
        python("-m", "mypy", *options, "-p", "accelguard", cwd=Path(scratch))


def main(command: str = "", *rest: str) -> None:
    if command not in ("demo", "test", "all", "quick", "lint"):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    set_up("demo" if command == "demo" else "test")
    if command == "demo":
        python(str(ROOT), "demo", *rest)
    elif command == "lint":
        lint()
    elif command == "quick":
        python(*PYTEST, "-m", "not (slow or host or browser or wine or gpu)", *rest)
    elif command == "test":
        python(*PYTEST, "-m", "not exhaustive", *rest)
    else:
        python(*PYTEST, *rest)


if __name__ == "__main__":
    main(*sys.argv[1:])
