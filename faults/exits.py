"""What the exit status of a process says about how it died."""

from .records import Verdict

WINDOWS = {
    0xC0000005: Verdict("native-crash", "an access violation"),
    0xC0000006: Verdict("native-crash", "a mapped file that could not be read"),
    0xC0000017: Verdict("ram-exhausted", "no memory left"),
    0xC000001D: Verdict("native-crash", "an instruction that this processor lacks"),
    0xC000007B: Verdict("native-crash", "a damaged DLL, or one for another processor"),
    0xC0000094: Verdict("native-crash", "a division by zero"),
    0xC00000FD: Verdict("stack-overflow-crash", "a stack overflow, not an access violation"),
    0xC000012D: Verdict("ram-exhausted", "RAM and the page file both full"),
    0xC0000135: Verdict("native-crash", "a DLL that was not found"),
    0xC0000139: Verdict("native-crash", "a DLL of the wrong version"),
    0xC0000142: Verdict("native-crash", "a DLL that failed to start"),
    0xC0000374: Verdict("native-crash", "a corrupted heap"),
    0xC0000409: Verdict("native-crash", "a library that aborted the process"),
    0xE06D7363: Verdict("native-crash", "a C++ exception that nothing caught"),
}

# Not from the `signal` module: the log may come from another system than this one.
SIGNALS = {
    4: Verdict("native-crash", "SIGILL, an instruction that this processor lacks"),
    6: Verdict("native-crash", "SIGABRT, a library that aborted the process"),
    7: Verdict("native-crash", "SIGBUS, a mapped file or shared memory that could not be read"),
    8: Verdict("native-crash", "SIGFPE, a division by zero"),
    9: Verdict("ram-exhausted", "SIGKILL, which the system sends when RAM runs out"),
    11: Verdict("native-crash", "SIGSEGV, a segmentation fault"),
}


def decode_exit(status: int | str) -> Verdict | None:
    """The fault and a sentence for a crash's status, or None for an ordinary exit, a stop or a cancel.

    Takes a Windows status signed, unsigned or in hexadecimal, and a signal as Python's -N or a shell's 128+N.
    """
    text = str(status).strip().lower()
    try:
        number = int(text, 16 if text.startswith(("0x", "c0", "e0")) else 10)
    except ValueError:
        return None
    if not -(2**31) <= number < 2**32:
        return None
    unsigned = number % 2**32
    if known := WINDOWS.get(unsigned):
        spelt = f"0x{unsigned:08X}"
        also = "" if spelt[2:] in text.upper() else f"{spelt}: "
        return Verdict(known.fault, f"Exit code {status} is {also}{known.evidence}.")
    # A negative status reaches some launchers as one byte, so -11 is also seen as 245.
    signal = -number if number < 0 else 256 - number if number > 240 else number - 128
    if known := SIGNALS.get(signal):
        return Verdict(known.fault, f"Exit code {status} is signal {signal}: {known.evidence}.")
    return None
