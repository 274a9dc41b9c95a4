"""What only `doctor` finds: no log names these, so they have no signs."""

from .. import builds, shell
from ..advice import run_pip
from ..machine import Machine
from ..messages import Message, say
from ..records import error, note, warning

_NO_TRITON = "torch.compile on a GPU and SageAttention's Triton kernels fail."


def _install_torch(machine: Machine) -> Message:
    if machine.gpu_vendor or machine.system == "macos":
        return builds.install_torch(machine)
    return shell.pip(machine, f"{builds.REINSTALL_TORCH} --index-url {builds.INDEX}cpu", "run.for-cpu")


FAULTS = (
    error(
        "torch-missing",
        "torch is not installed in this Python",
        "ComfyUI cannot start on it.",
        (say("fix.torch-missing"), _install_torch),
    ),
    note(
        "other-python",
        "ComfyUI seems to run on another Python than the one that was checked",
        "What is said of libraries may not hold for ComfyUI.",
        "Run this check again with `--python` and the path of the Python that starts ComfyUI.",
    ),
    error(
        "torch-broken", "torch is installed but cannot be imported", "ComfyUI cannot start.", _install_torch
    ),
    warning(
        "torch-wrong-vendor",
        "This torch was built for another maker's GPUs",
        "Unless a layer such as ZLUDA or DirectML is in use, ComfyUI cannot use this GPU.",
        builds.install_torch,
    ),
    error("triton-broken", "Triton is installed but does not work", _NO_TRITON, builds.install_triton),
    warning(
        "sage3-broken",
        "SageAttention 3 is installed but cannot be imported",
        "Its kernel cannot be used. Other kernels are not affected.",
        run_pip("uninstall -y sageattn3", "run.build-or-remove"),
    ),
    warning(
        "install-doubled",
        "A library is installed twice in one folder",
        "The files of the two are mixed. It may fail now, and removing only one leaves the other broken.",
        "Uninstall every copy, then install one.",
    ),
    warning(
        "install-shadowed",
        "One copy of a library hides another",
        "Python uses the first. Installing or updating the hidden one changes nothing.",
        "Remove the copy that you do not want.",
    ),
    error(
        "install-incomplete",
        "Only part of a library is left",
        "An install or a removal was cut short. Programs take the library to be there, and then fail.",
        "Delete what is left of it, or install it again.",
    ),
    error(
        "gpu-kernel-failed",
        "A simple calculation on the GPU failed",
        "No model can be trusted to run on this GPU.",
        (say("fix.driver-then-torch"), _install_torch),
    ),
    error(
        "launcher-failed",
        "Triton cannot build its launcher",
        _NO_TRITON,
        (say("fix.launcher"), builds.install_triton),
    ),
    error(
        "inductor-failed",
        "torch.compile fails on a one-line function",
        "No model can be compiled. Under AccelGuard they run uncompiled.",
        (say("fix.inductor"), _install_torch),
    ),
    warning(
        "disk-low",
        "A disk that compiled code goes to is nearly full",
        "Compiling fails when it fills, and can leave damaged files in the cache.",
        "Free a few GB on that disk.",
    ),
    warning(
        "state-not-writable",
        "AccelGuard cannot write to its own folder",
        "Jobs still run, but trials and compiling are repeated after every restart.",
        "Set the variable ACCELGUARD_HOME to a folder that you can write to.",
    ),
    warning(
        "page-file-missing",
        "Windows has no page file",
        "Windows counts a mapped model file and VRAM against RAM, so large models fail while RAM looks free.",
        'Search the Start menu for "advanced system settings". Under Performance, Advanced, Virtual memory, '
        "let Windows manage the page file, and restart.",
    ),
    warning(
        "model-dtype-unsupported",
        "A model holds a number type that this machine does not serve",
        "It fails to load, or runs in another type, which can be slow or give a black picture.",
        "Use an fp16 or GGUF file of the same model. If torch lacks the type, update torch.",
    ),
    note("model-not-checked", "This model is not a safetensors file", "Only its size was checked."),
    warning(
        "check-failed",
        "One of doctor's own checks could not be made",
        "Nothing is known of what it checks. The other results stand.",
        "Update AccelGuard, and let any antivirus program allow this Python to start others. If it stays, "
        'report it with the text of "Copy bug report".',
    ),
)
