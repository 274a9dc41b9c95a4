"""The registry's archive, a wheel and a clone each load in a clean ComfyUI and run a template."""

import json
import runpy
import subprocess
import sys
import zipfile

import pytest

from support.comfy import PACK, Comfy, repository_in
from support.graphs import node

ARCHIVE = runpy.run_path(str(PACK / "scripts/archive.py"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return repository_in(tmp_path_factory.mktemp("source"))


def installed(source, repository, folder):
    if source == "clone":
        subprocess.run(["git", "clone", "-q", repository.as_uri(), folder], check=True)
        return folder
    file = folder.with_suffix(".zip")
    if source == "archive":
        subprocess.run([sys.executable, repository / "scripts/archive.py", file], check=True)
    else:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", file.parent, repository],
            check=True,
        )
        (file,) = file.parent.glob("*.whl")
    zipfile.ZipFile(file).extractall(folder)
    return folder if source == "archive" else folder / "accelguard"


@pytest.mark.host
@pytest.mark.parametrize("source", ["archive", "wheel", "clone"])
def test_it_loads_runs_a_template_and_leaves_only_its_user_data(repository, tmp_path, source):
    with Comfy(tmp_path / "base", ours=installed(source, repository, tmp_path / "pack")) as comfy:
        assert "Check my machine" in comfy.get("/api/workflow_templates")["accelguard"]
        template = comfy.get("/api/workflow_templates/accelguard/Check%20my%20machine.json")
        (ours,) = (one for one in template["nodes"] if one["type"].startswith("AccelGuard"))
        job = comfy.finish({"1": node(ours["type"], check="quick", stop_on_error=False)})
        assert "torch" in json.dumps(job.outputs) and "/extensions/accelguard/main.js" in comfy.get(
            "/extensions"
        )
        assert "the shield is on" in comfy.log and "Traceback" not in comfy.log


def test_the_archive_keeps_the_registrys_rules(repository, tmp_path):
    names = ARCHIVE["files"](repository)
    assert ARCHIVE["faults"](repository, names) == [] and "docs/images/icon.svg" in names
    assert not [name for name in names if name.startswith(("tests/", "scripts/", "benchmarks/"))]
    (tmp_path / "bad.py").write_text("ex" + "ec(text)")
    assert ARCHIVE["faults"](tmp_path, ["bad.py"]) == ["bad.py runs text as code"]


def test_a_release_needs_the_publishers_id_and_the_right_tag(tmp_path):
    (tmp_path / "pyproject.toml").write_text((PACK / "pyproject.toml").read_text())
    assert len(ARCHIVE["fill_in"](tmp_path, "owner/name", "v0.0.1")) == 2
    assert 'Repository = "https://github.com/owner/name"' in (tmp_path / "pyproject.toml").read_text()


def test_nothing_in_the_pack_can_run_the_set_up_script():
    with pytest.raises(ImportError, match="only the text of a script"):
        __import__("accelguard.diagnostics.setup.runner")
