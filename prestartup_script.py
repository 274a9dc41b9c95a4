"""ComfyUI runs this before it imports torch, which is early enough to raise the shield."""

import importlib
import importlib.util
import os
import sys

# The name that ComfyUI's `load_custom_node` will give the pack, so that its nodes share these modules.
_root = os.path.dirname(__file__)
_spec = importlib.util.spec_from_file_location(_root.replace(".", "_x_"), os.path.join(_root, "__init__.py"))
assert _spec is not None and _spec.loader is not None
sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_spec.name])
importlib.import_module(f"{_spec.name}.host.prestartup").prestartup.raise_shield()
