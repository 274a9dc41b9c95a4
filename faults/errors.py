"""Read an exception: its whole chain as text, and the kinds that no guard may swallow."""

import contextlib
import re
import traceback
from collections.abc import Iterator

# As Inductor and `subprocess` quote a compiler's command line, which is longer than any headline.
_INDUCTOR_COMMAND = re.compile(r"\s+Command:\s.*?(?:\sOutput:|$)", re.DOTALL)
_LISTED_COMMAND = re.compile(r"\[('[^']*'), '[^\n]*?(?:'\]|$)", re.MULTILINE)
_PASSING = re.compile(
    # The device could not take another process just then.
    r"busy or unavailable|devicesunavailable|device or resource busy|_status_not_initialized"
    r"|\bunknown error|(?:cuda|hip)[\w \]]{0,30}:? initialization (?:error|failed)|not yet initialized"
    r"|no (?:cuda|hip) gpus are available"
    # The system was short of something: 1450 is Windows' resources, and 1455 its page file.
    r"|error[ :=]{0,2}145[05]\b|paging file is too small|cannot allocate memory|too many open files"
    r"|resource temporarily unavailable|can't start new thread"
    # A virus scanner held a new file open.
    r"|permissionerror|winerror (?:5|32|33)\]|being used by another process"
    # No crash, but an answer that was lost.
    r"|process ended with exit code (?:0|none)\.",
    re.IGNORECASE,
)


class InputError(ValueError):
    """What the user gave or asked for cannot be used. The message is a whole sentence for them."""


@contextlib.contextmanager
def users_file(verb: str, path: str) -> Iterator[None]:
    """Around reading or writing a file that the user has named."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {verb} {path}: {error.strerror or error}.") from error


def chain(error: BaseException) -> Iterator[BaseException]:
    """The error, its causes and the errors that were being handled, outermost first."""
    seen: set[int] = set()
    current: BaseException | None = error
    while current is not None and id(current) not in seen:
        seen.add(id(current))
        yield current
        current = _cause(current) or (None if current.__suppress_context__ else current.__context__)


def _cause(error: BaseException) -> BaseException | None:
    # Inductor keeps the original in `inner_exception` and sets no `__cause__`.
    inner = getattr(error, "inner_exception", None)
    return inner if isinstance(inner, BaseException) else error.__cause__


def _telling(error: BaseException) -> Iterator[BaseException]:
    """The chain, less a shortage of memory that was being handled, as by ComfyUI's retry in tiles."""
    for link in chain(error):
        yield link
        if not _cause(link) and link.__context__ and is_out_of_memory(link.__context__):
            return


def describe(error: BaseException) -> str:
    """The chain as a traceback, innermost first, so that it reads like the log of the same failure."""
    parts = (traceback.format_exception(link, limit=-8, chain=False) for link in _telling(error))
    return "\n".join(reversed(["".join(lines) for lines in parts]))


def headline(error: BaseException) -> str:
    """The innermost cause in one line."""
    *_, root = _telling(error)
    # A bare assert says nothing, so its place stands in for the message.
    places = [f"in {frame.name}: {frame.line}" for frame in traceback.extract_tb(root.__traceback__)[-1:]]
    return " ".join(f"{type(root).__name__}: {without_command(str(root)) or ''.join(places)}".split())[:400]


def without_command(text: str) -> str:
    """Of a command line only the program is left, so that the compiler's own message fits."""
    if "C++ compile error" in text:
        text = _INDUCTOR_COMMAND.sub(":", text)
    return _LISTED_COMMAND.sub(r"\1", text) if "Command '[" in text or "cc_cmd" in text else text


def cancel_in(error: BaseException) -> BaseException | None:
    """The cancel itself, which the compiler may have wrapped. ComfyUI 0.3.64's is an ordinary Exception."""
    for link in chain(error):
        named = type(link).__name__ in ("InterruptProcessingException", "CancelledError")
        if named or isinstance(link, (KeyboardInterrupt, SystemExit)):
            return link
    return None


def is_cancel(error: BaseException) -> bool:
    return cancel_in(error) is not None


def is_out_of_memory(error: BaseException) -> bool:
    """Of the error itself or a cause that it names. One raised while handling a shortage is its own."""
    for link in chain(error):
        text = str(link).lower()
        if "out of resource" in text:  # Triton's shared memory, which torch words as OutOfMemoryError
            return False
        if isinstance(link, MemoryError) or type(link).__name__ == "OutOfMemoryError":
            return True
        if "out of memory" in text or "defaultcpuallocator" in text or "alloc_failed" in text:
            return True
        if not _cause(link):
            break
    return False


def may_pass(message: str) -> bool:
    """Whether an error is a trouble of the moment, which says nothing of the code that met it."""
    return bool(_PASSING.search(message))
