"""Troubles of the moment, and shortages of memory, which say nothing of the code that met them."""

import json
import time

import pytest

from accelguard.faults import errors
from accelguard.runtime.guard import Guard, GuardError
from accelguard.runtime.path import FastPath, TrialPlan
from accelguard.store import verdicts
from accelguard.store.verdicts import Subject

KERNEL = Subject("test/kernel", "here", "The kernel")
FAULT = "attention-kernel-failed"
PASSING = [
    "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
    "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
    "CUDA error: unknown error",
    "CUDA unknown error - this may be due to an incorrectly set up environment",
    "Triton Error [CUDA]: initialization error",
    '[WinError 1455] Die Auslagerungsdatei ist zu klein. Error loading "cublas64_12.dll"',
    "PermissionError: [WinError 5] Access is denied: 'answer-1.partial' -> 'answer-1.json'",
    "[WinError 32] The process cannot access the file because it is being used by another process",
]


def tried(trial, **arguments):
    return Guard().admit(FastPath(KERNEL, FAULT), TrialPlan(f"tests.runtime.trials:{trial}", arguments, 60))


def partly(evidence):
    return {"errors": {"float16": 0.01}, "failures": {"bfloat16": {"fault": FAULT, "evidence": evidence}}}


@pytest.mark.parametrize("message", PASSING)
def test_the_next_job_tries_again_after_a_passing_trouble(message):
    assert tried("fail", message=message).fault
    assert tried("echo", value=partly(message)).facts == partly(message)
    assert tried("echo", value="it works").facts == "it works"


def test_a_library_that_cannot_have_the_device_and_aborts_has_not_crashed_for_good():
    assert "busy or unavailable" in tried("abort", message=PASSING[0]).evidence
    assert Guard().recall(KERNEL) is None


def test_a_variant_that_is_broken_is_remembered():
    tried("echo", value=partly("an error of 0.9 against exact attention"))
    assert Guard().recall(KERNEL).facts["failures"]


@pytest.mark.parametrize(
    "stored",
    [
        {"fault": FAULT, "evidence": f"RuntimeError: {PASSING[0]}"},
        {"fault": "gpu-context-lost", "evidence": f"RuntimeError: {PASSING[3]}"},
        {"fault": "native-crash", "evidence": "The process ended with exit code None."},
        {"fault": "", "evidence": "", "facts": partly(PASSING[1])},
    ],
)
def test_one_that_an_earlier_release_stored_no_longer_holds(home, stored):
    (home / "verdicts").mkdir(parents=True)
    record = {"format": 1, "subject": KERNEL.name, "time": time.time() - 9999, "expires": 0, "facts": None}
    (home / "verdicts" / f"{KERNEL.key}.json").write_text(json.dumps(record | stored))
    assert Guard().recall(KERNEL) is None
    assert verdicts.failures() == {}


def test_what_a_job_was_running_when_it_lost_the_gpu_is_still_avoided():
    error = RuntimeError("CUDA error: an illegal memory access was encountered\nCUDA error: unknown error")
    with pytest.raises(GuardError):
        Guard().failure_of(FastPath(KERNEL, FAULT), error)
    assert Guard().recall(KERNEL).fault == "gpu-context-lost"


def test_an_error_in_the_retry_after_a_shortage_is_its_own():
    verdict = tried("fail_in_tiles", message="the tiles do not fit together")
    assert (verdict.fault, verdict.evidence) == (FAULT, "RuntimeError: the tiles do not fit together")
    assert Guard().recall(KERNEL) == verdict


def test_only_an_error_that_names_a_shortage_as_its_cause_is_one():
    error = KeyError("tile")
    error.__context__ = MemoryError()
    assert not errors.is_out_of_memory(error) and errors.headline(error) == "KeyError: 'tile'"
    error.__cause__ = error.__context__
    assert errors.is_out_of_memory(error)
