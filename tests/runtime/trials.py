"""What the tests' children do. A child reaches this as `accelguard.tests.runtime.trials`."""

import faulthandler
import os
import subprocess
import sys
import time
from pathlib import Path


def echo(value, log=None):
    if log:
        with open(log, "a") as file:
            file.write("ran\n")
    return value


def fail(message):
    raise RuntimeError(message)


def exhaust():
    raise MemoryError


def crash():
    print("Now running: the second part")
    faulthandler._sigsegv()


def leave(code):
    os._exit(code)


def signalled(number):
    os.kill(os.getpid(), number)


def hang(pids, then_crash=False):
    grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
    Path(f"{pids}.partial").write_text(f"{os.getpid()} {grandchild.pid}")
    os.replace(f"{pids}.partial", pids)
    if then_crash:
        crash()
    time.sleep(100)


def violate():
    faulthandler._read_null()


def noisy(value):
    import ssl  # noqa: F401  It loads libraries, while a thread waits for the next request.

    os.write(1, b"x" * 10**6)
    subprocess.run([sys.executable, "-c", "import sys; print(sys.stdin.read(), 'no JSON')"], check=True)
    return value


def abort(message):
    print(message, file=sys.stderr)
    os.abort()


def fail_in_tiles(message):
    """As ComfyUI's VAE does when it has run out of memory."""
    try:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    except RuntimeError:
        fail(message)


def identity():
    """The process, and whether its priority is low."""
    if sys.platform == "win32":
        import ctypes

        return os.getpid(), ctypes.windll.kernel32.GetPriorityClass(ctypes.c_void_p(-1)) == 0x4000
    return os.getpid(), os.nice(0) == 19
