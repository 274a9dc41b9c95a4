"""Entry point for `python -m accelguard` and for `python <pack folder>` with nothing installed."""

import importlib
import importlib.util
import os
import sys


def load_pack() -> None:
    """Make this folder importable as `accelguard`, whatever the folder is called."""
    root = os.path.dirname(os.path.abspath(__file__))
    # On the path, the pack's folders would hide top-level modules such as ComfyUI's `nodes`.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != root]
    spec = importlib.util.spec_from_file_location("accelguard", os.path.join(root, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["accelguard"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


if __name__ == "__main__":
    load_pack()
    if sys.argv[1:2] == ["--child"]:
        importlib.import_module("accelguard.runtime.worker").serve()
    else:
        sys.exit(importlib.import_module("accelguard.cli").main())
