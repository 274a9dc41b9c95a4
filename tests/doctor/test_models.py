"""`--model` on real files. The safetensors library is the judge of which are sound."""

import sys
import zipfile

import numpy
import pytest
import safetensors
from safetensors.numpy import save_file

from accelguard.diagnostics import doctor
from accelguard.diagnostics.collect import model_header
from accelguard.faults import InputError
from support.doctor import SNAPSHOTS, Result, posix_only, run, write_model

PAGE = "<!DOCTYPE html>\n<html><head><title>Log in</title></head></html>"
DAMAGE = {
    "cut in the weights": (lambda raw: raw[:-100], "truncated"),
    "cut in the header": (lambda raw: raw[:30], "truncated"),
    "cut after the length": (lambda raw: raw[:8], "truncated"),
    "three bytes": (lambda raw: raw[:3], "safetensors header"),
    "empty": (lambda raw: b"", "empty"),
    "zeros": (lambda raw: bytes(len(raw)), "zeros"),
    "appended to": (lambda raw: raw + raw, "after its last tensor"),
    "garbled header": (lambda raw: raw[:12] + b"\xff\xfe" + raw[14:], "not valid JSON"),
    "wrong shape": (lambda raw: raw.replace(b"[16,16]", b"[16,17]"), "wrong about the tensor"),
    "web page": (lambda raw: PAGE.encode(), 'web page ("Log in")'),
    "web page in UTF-16": (lambda raw: PAGE.encode("utf-16"), "web page"),
    "server's refusal": (lambda raw: b'{"error":"Unauthorized"}', "Unauthorized"),
    "pointer": (lambda raw: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
    "GGUF": (lambda raw: b"GGUF\x03\0\0\0" + bytes(64), "GGUF under a safetensors name"),
}


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "modèle 1.safetensors"
    tensors = {
        "a": numpy.ones((16, 16), "float16"),
        "b": numpy.ones(4, "float32"),
        "c": numpy.ones(0, "int8"),
    }
    save_file(tensors, path, {"format": "pt"})
    return path


def test_a_sound_file_is_measured(model):
    read = model_header.read(str(model))
    assert (read.damage, read.tensors, read.dtypes) == ("", 3, {"F16": 512, "F32": 16, "I8": 0})


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_is_named_with_what_is_wrong(model, name):
    spoil, words = DAMAGE[name]
    model.write_bytes(spoil(model.read_bytes()))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.safe_open(model, "numpy")
    found = {found.id: found for found in doctor.examine(probes=False, model=str(model)).findings}
    evidence = found["model-file-corrupt"].evidence
    assert model.name in evidence and words in evidence


@pytest.mark.parametrize(
    "entry", [None, {}, {"dtype": "F16", "shape": "x", "data_offsets": [0, 2]}, {"dtype": [], "shape": []}]
)
def test_a_header_of_the_wrong_form_is_damage_and_not_a_crash(tmp_path, entry):
    assert "wrong about" in model_header.read(str(write_model(tmp_path / "m.sft", {"a": entry}, 2))).damage


def test_another_format_under_its_own_name_is_not_called_damaged(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.ckpt", "w") as archive:
        archive.writestr("data.pkl", "")
    ids = [found.id for found in doctor.examine(probes=False, model=str(tmp_path / "old.ckpt")).findings]
    assert "model-not-checked" in ids and "model-file-corrupt" not in ids


@posix_only
def test_a_model_larger_than_memory_is_judged_without_being_read(tmp_path):
    size = 2**42
    header = {"w": {"dtype": "F16", "shape": [size // 2], "data_offsets": [0, size]}}
    path = write_model(tmp_path / "huge.safetensors", header, size)
    result = Result(run(sys.executable, "--quick", "--json", "--model", path))
    assert (result.status, result.ids) == (1, ["ram-exhausted"])
    assert "huge.safetensors" in result.findings["ram-exhausted"]["evidence"]


def test_a_model_here_is_judged_for_the_machine_of_a_snapshot(tmp_path):
    header = {"w": {"dtype": "F8_E4M3", "shape": [64], "data_offsets": [0, 64]}}
    path = write_model(tmp_path / "fp8.safetensors", header, 64)
    result = Result(run(sys.executable, "--json", "--snapshot", SNAPSHOTS / "wsl-3090.json", "--model", path))
    assert "RTX 3090" in result.findings["fp8-unsupported-arch"]["evidence"]


@pytest.mark.parametrize("name", ["absent.safetensors", "."])
def test_what_is_not_a_file_is_an_input_error(tmp_path, name):
    with pytest.raises(InputError, match=tmp_path.name):
        model_header.read(str(tmp_path / name))
