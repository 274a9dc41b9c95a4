"""What the guards share: child processes, remembered verdicts, the crash journal, the life cycle."""

from . import journal, verdicts


def forget_all() -> int:
    """Forget every verdict and crash, and return how many there were."""
    return journal.forget_all() + verdicts.forget_all()
