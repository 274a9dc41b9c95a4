"""The script with a real shell, pip and doctor, in a small environment whose libraries are planted."""

import os
import subprocess

import pytest

from accelguard.diagnostics.setup import script
from accelguard.diagnostics.setup.plan import Plan, Step
from accelguard.diagnostics.snapshot import Snapshot
from accelguard.faults import InputError, Machine
from support.doctor import Environment, posix_only
from support.wheels import read_tree, wheel

pytestmark = [posix_only, pytest.mark.slow]

INSTALL = ("-m", "pip", "install", "--no-deps", "--no-index", "--force-reinstall")
TORCH = "import types; ones = lambda n: types.SimpleNamespace(sum=int); _C = None"
NEW = Step("triton", "Install Triton", (*INSTALL, "triton==3.8.*"), proof=("import triton",))


@pytest.fixture
def place(tmp_path):
    """An environment that holds an old Triton, in a folder whose name a shell would act on."""
    (folder := tmp_path / "a $(touch x) 'b' 中文").mkdir()
    place = Environment(folder / "venv")
    place.borrow("pip", "psutil")
    place.plant_torch("2.14.1", source=TORCH)
    place.file, place.local = folder / "go.sh", folder / "accelguard-files"
    for version in ("3.2.0", "3.8.0"):
        wheel(place.local, f"triton-{version}-py3-none-any.whl", {"triton/__init__.py": f"v = {version!r}"})
    subprocess.run([place.python, *INSTALL, "-q", place.local / "triton-3.2.0-py3-none-any.whl"], check=True)
    place.before = libraries(place)
    return place


def libraries(place):
    return read_tree(place.site, *(path.name for path in place.site.glob("triton*")))


def write(place, *steps, torch="2.14.1"):
    script.save(
        Plan(Machine("linux", str(place.python), torch=torch), list(steps)), Snapshot(), str(place.file)
    )


def start(file):
    done = subprocess.run(
        ["sh", file], capture_output=True, text=True, cwd=file.parent, env=os.environ | {"CC": ""}
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout


def test_it_installs_can_be_run_twice_and_is_undone_later(place):
    write(place, NEW)
    status, said = start(place.file)
    assert status == 0 and "Installed now: triton-3.2.0" in said, said
    assert libraries(place)["triton/__init__.py"] == b"v = '3.8.0'"
    assert "nothing to install" in start(place.file)[1]
    assert start(place.file.with_name("go-undo.sh"))[0] == 0
    assert libraries(place) == place.before and not (place.folder / "accelguard-backup").exists()
    assert not list(place.file.parent.glob("x"))


@pytest.mark.parametrize("fault", ["step", "trial", "kill"])
def test_everything_is_put_back(place, fault):
    if fault == "trial":
        wheel(
            place.local, "triton-3.8.1-py3-none-any.whl", {"triton/__init__.py": "raise OSError('no good')"}
        )
    last = {
        "step": (*INSTALL, "absent"),
        "trial": ("-V",),
        "kill": ("-c", "import os; os.kill(os.getppid(), 9)"),
    }
    write(place, NEW, Step("next", "The next", last[fault]))
    status, said = start(place.file)
    assert status and "Successfully installed triton" in said
    if fault == "kill":
        assert libraries(place) != place.before
        write(place)
        said = start(place.file)[1]
    assert {"step": "This step failed: The next", "trial": "no good", "kill": "cut short"}[fault] in said
    assert libraries(place) == place.before


def test_it_changes_nothing_while_comfyui_runs_or_after_torch_has_changed(place):
    write(place, NEW, torch="2.9.1")
    assert "Make a new one" in start(place.file)[1]
    write(place, NEW)
    (main := place.folder / "main.py").write_text("input()")
    with subprocess.Popen([place.python, main], stdin=subprocess.PIPE) as comfy:
        assert "ComfyUI is running" in start(place.file)[1]
        comfy.communicate(b"\n")
    assert libraries(place) == place.before


@pytest.mark.parametrize("path", ['C:\\a" & calc & "\\python.exe', "C:\\a\ncalc\\python.exe", ""])
def test_a_snapshots_path_cannot_add_a_command(path):
    with pytest.raises(InputError):
        script.script_for(Plan(Machine("windows", path)), Snapshot())
    assert r"C:\%%x%%\python.exe" in script.script_for(
        Plan(Machine("windows", r"C:\%x%\python.exe")), Snapshot()
    )
