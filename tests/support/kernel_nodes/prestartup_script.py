"""Stand-ins for a card, in what ComfyUI and Kitchen decide as they are imported."""

import importlib.machinery
import os
import sys


def _with_a_card(management):
    management.xformers_enabled = lambda: management.XFORMERS_IS_AVAILABLE


def _with_int8(kitchen):
    importlib.import_module("kitchen_int8").put_into(kitchen)


def _built_for_cuda(xformers):
    xformers._has_cpp_library = True


AFTER = {"comfy.model_management": _with_a_card, "comfy_kitchen": _with_int8, "xformers": _built_for_cuda}
_execute = importlib.machinery.SourceFileLoader.exec_module


def _exec_module(loader, module):
    _execute(loader, module)
    if module.__name__ in os.environ.get("STAND_IN", "").split():
        AFTER[module.__name__](sys.modules[module.__name__])


importlib.machinery.SourceFileLoader.exec_module = _exec_module
