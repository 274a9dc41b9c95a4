import importlib

import pytest

from accelguard import shield
from accelguard.shield.session import session
from support import sage
from support.comfy import sage_release, shared_folder


@pytest.fixture(autouse=True)
def raised():
    shield.enable()
    yield
    shield.finish()
    shield.disable()
    sage.forget_sage()
    session.originals.clear()


@pytest.fixture
def library(request, monkeypatch):
    """A real release, imported as a pack would. Its trial is made once for the whole run."""
    sage.use(monkeypatch, sage_release(getattr(request, "param", "1.0.6")))
    monkeypatch.setenv("ACCELGUARD_HOME", str(shared_folder("healthy-sage")))
    return importlib.import_module("sageattention")
