"""All that is kept on disk: verdicts, the crash journal, the switches and the records of jobs."""

from . import jobs, journal, state, user_data, verdicts


def join(user_directory: str) -> None:
    """Keep the switches and the records with this ComfyUI's user data, and bring along those of release 0.1.

    They stay in the cache folder too, since another ComfyUI may have shared them and has yet to start.
    """
    user_data.join(user_directory)
    cache, folder = state.home(), user_data.folder()
    if folder == cache or state.read(folder / "copied.json"):
        return
    switches = state.read(folder / user_data.SETTINGS) or state.read(cache / user_data.SETTINGS)
    saved = not switches or state.keep(folder / user_data.SETTINGS, switches)
    if jobs.save(*jobs.read(folders=[cache])) and saved:
        state.write(folder / "copied.json", {"from": str(cache)})


def forget_all(timings: bool = False) -> int:
    """Forget every verdict and crash, and return how many there were.

    Timings stay unless they are asked for, since they choose the kernel and so the picture.
    """
    return journal.forget_all() + verdicts.forget_all(timings)
