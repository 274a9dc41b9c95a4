"""The child's side of a probe: run one function of the pack and write its answer."""

import faulthandler
import importlib
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from ..faults import errors


def serve(folder: str) -> None:
    request = json.loads(Path(folder, "request.json").read_text(encoding="utf-8"))
    _prepare(request)
    module, function = request["target"].split(":")
    answer: dict[str, Any]
    try:
        probe = getattr(importlib.import_module(f"accelguard.{module}"), function)
        answer = {"status": "ok", "value": probe(**request["arguments"])}
    except BaseException as error:
        print(errors.describe(error), file=sys.stderr)
        status = "out-of-memory" if errors.is_out_of_memory(error) else "error"
        answer = {"status": status, "error": errors.headline(error)}
    Path(folder, "answer.json").write_text(json.dumps(answer), encoding="utf-8")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # A GPU library can hang or crash in its clean-up, which is no part of the trial.


def _prepare(request: dict[str, Any]) -> None:
    faulthandler.enable()
    if request["path"] is not None:
        sys.path[:] = request["path"]
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(0x8003)  # a crash must not wait behind a dialog box
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A child whose parent has died must still end.
    overdue = threading.Timer(request["timeout"] + 5, os._exit, [1])
    overdue.daemon = True
    overdue.start()
