"""The pack as users get it: a wheel, a git URL, and a bare folder."""

import json
import os
import subprocess
import sys

import pytest

from support.comfy import repository_in, shared_folder


def run(*command, cwd, **env):
    unset = ("TRITON_INTERPRET", "PYTHONPATH", "TORCHINDUCTOR_CACHE_DIR")
    env = {name: value for name, value in os.environ.items() if name not in unset} | env
    return subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return repository_in(tmp_path_factory.mktemp("source"))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(repository, tmp_path, source):
    pip, target = (sys.executable, "-m", "pip", "-q"), tmp_path / "site"
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        assert run(*pip, "wheel", "--no-deps", "-w", tmp_path, repository, cwd=tmp_path).returncode == 0
        (requirement,) = tmp_path.glob("accelguard-*.whl")
    installed = run(*pip, "install", "--no-deps", "--target", target, requirement, cwd=tmp_path)
    assert installed.returncode == 0, installed.stderr

    def sources(root):
        found = {path.relative_to(root) for path in root.rglob("*") if path.suffix in (".py", ".js", ".css")}
        return {path for path in found if path.parts[0] not in ("tests", "benchmarks", "scripts", "build")}

    assert sources(target / "accelguard") == sources(repository)

    env = {"PYTHONPATH": str(target), "ACCELGUARD_HOME": str(shared_folder("demo"))}
    where = run(sys.executable, "-c", "import accelguard; print(accelguard.__file__)", cwd=tmp_path, **env)
    assert where.stdout.startswith(str(target))
    script = next((target / "bin").glob("accelguard*"))
    demo = run(script, "demo", *(["--json"] if source == "git" else []), cwd=tmp_path, **env)
    assert demo.returncode == 0, demo.stderr
    assert "step 6 of 6" in demo.stderr
    if source == "git":
        result = json.loads(demo.stdout)
        assert [guard["state"] for guard in result["guards"]] == ["working", "working"]
        assert 0 < result["error"] < 0.005
    else:
        for said in (
            "on 24 of 48 calls; 24 exact: 77 keys",
            "padded the head size",
            "Compiled 4 of 4 blocks",
        ):
            assert said in demo.stdout


def test_a_bare_folder_runs_with_nothing_installed(repository, tmp_path):
    bare = (sys.executable, "-S", repository)  # -S: no site-packages, so no torch
    assert run(*bare, "reset", cwd=tmp_path).stdout.startswith("Forgot 0")
    demo = run(*bare, "demo", cwd=tmp_path)
    assert (demo.returncode, "needs torch" in demo.stderr, "Traceback" in demo.stderr) == (1, True, False)
    assert run(*bare, "sing", cwd=tmp_path).returncode == 2
