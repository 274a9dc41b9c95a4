import pytest

from support import sage
from support.comfy import sage_release, shared_folder


@pytest.fixture(autouse=True)
def fresh_import():
    yield
    sage.forget_sage()


@pytest.fixture
def release(request, monkeypatch):
    """A real release, 1.0.6 unless the test names one. Its trial is made once for the whole run."""
    version = getattr(request, "param", "1.0.6")
    sage.use(monkeypatch, sage_release(version))
    monkeypatch.setenv("ACCELGUARD_HOME", str(shared_folder("healthy-sage")))
    return version


@pytest.fixture
def spoil(release, monkeypatch):
    """Pass the real kernel's results through `change(out, call number)`, in this process only.

    Call it before the guard's first call, which binds the kernel.
    """
    import sageattention

    def install(change):
        real, calls = sageattention.sageattn, []

        def kernel(*args, **kwargs):
            calls.append(None)
            return change(real(*args, **kwargs), len(calls))

        monkeypatch.setattr(sageattention, "sageattn", kernel)
        return calls

    return install
