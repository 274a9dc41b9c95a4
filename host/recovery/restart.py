"""Start ComfyUI again after its GPU was lost, and resume with no one there."""

import logging
import os
import threading

from ...runtime import background, supervisor
from ...store import state
from ...store.desk import desk
from .resume import offers

LIMIT = 3  # in a row, with no job finished in between

_FILE = "restart.json"
_log = logging.getLogger("accelguard")


def restart() -> None:
    """It returns only at the limit."""
    if not desk.folder:
        return
    count = (state.read(desk.folder / _FILE) or {}).get("count", 0)
    if type(count) is not int or count >= LIMIT:
        _log.error("AccelGuard: the GPU was lost %d times in a row, so ComfyUI is not restarted.", LIMIT + 1)
        return
    if not state.write(desk.folder / _FILE, {"count": count + 1, "resume": True}, durable=True):
        return
    _log.warning("AccelGuard: the GPU was lost. ComfyUI restarts, and its jobs are resumed.")
    background.drop_all()
    supervisor.start_again()


def job_finished() -> None:
    if desk.folder:
        state.discard(desk.folder / _FILE)


def resume_if_asked() -> None:
    """Once the nodes are loaded. It is asked for by the process before this one, or by the supervisor."""
    record = desk.folder and state.read(desk.folder / _FILE)
    if desk.folder and record:
        state.write(desk.folder / _FILE, record | {"resume": False})
    if os.environ.pop(supervisor.RESUME, "") or (record and record.get("resume")):
        threading.Thread(target=offers.resume, name="accelguard-resume", daemon=True).start()
