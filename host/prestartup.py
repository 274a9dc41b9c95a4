"""Raise the shield before ComfyUI imports torch, and let ComfyUI start when its attention is not usable."""

import contextlib
import importlib
import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from typing import Any

import folder_paths

from .. import shield, store
from ..faults import Finding, Verdict, finding, say
from ..shield import imports, wrappers
from ..store import environment, journal, settings

_log = logging.getLogger("accelguard")
_XFORMERS_ATTENTION = "memory_efficient_attention"


def _sage() -> None:
    from sageattention import sageattn  # noqa: F401


def _flash() -> None:
    from flash_attn import flash_attn_func  # noqa: F401


def _kitchen() -> None:
    if not importlib.import_module("comfy_kitchen").int8_attention_is_available():
        raise ImportError("Comfy Kitchen attention is unavailable on this GPU, or in this build.")


_FLAGS = {
    "use_sage_attention": (_sage, "sage-abi-mismatch"),
    "use_flash_attention": (_flash, "flash-attn-mismatch"),
    "use_ck_attention": (_kitchen, "kitchen-attention-unavailable"),
}


class Prestartup:
    def __init__(self) -> None:
        self.raised = False  # Raised later, the shield misses functions that other code has imported.
        self.findings: list[Finding] = []

    def raise_shield(self) -> None:
        store.join(folder_paths.get_user_directory())
        self.raised = settings.in_force()["shield"]
        if self.raised:
            shield.enable()
            for name in ("sageattention", "sageattn3", "flash_attn"):
                imports.around(name, _importing_kernels)
            imports.around("comfy.model_management", self._finding_xformers)
            imports.around("comfy.ldm.modules.attention", self._choosing_attention)
            _log.info("AccelGuard: the shield is on, and guards fast attention and torch.compile everywhere.")

    @contextlib.contextmanager
    def _choosing_attention(self, module: ModuleType) -> Iterator[None]:
        """With a flag and no library, this module would end the process."""
        from ..runtime import causes

        args = importlib.import_module("comfy.cli_args").args
        for option, (check, fault) in _FLAGS.items():
            try:
                if getattr(args, option, False):
                    check()
            except ImportError as error:
                setattr(args, option, False)
                impact = say("start.without-flag", flag=f"--{option.replace('_', '-')}")
                self._tell(causes.of_error(error, fault), impact)
        yield

    @contextlib.contextmanager
    def _finding_xformers(self, module: Any) -> Iterator[None]:
        """ComfyUI prefers any xformers that can be imported. From 0.0.36 its attention is optional."""
        yield
        if module.XFORMERS_IS_AVAILABLE and not hasattr(sys.modules["xformers.ops"], _XFORMERS_ATTENTION):
            module.XFORMERS_IS_AVAILABLE = False
            evidence = f"module 'xformers.ops' has no attribute '{_XFORMERS_ATTENTION}'"
            self._tell(Verdict("xformers-mismatch", evidence), say("start.without-xformers"))

    def _tell(self, verdict: Verdict, impact: str) -> None:
        found = replace(finding(verdict.fault, verdict.evidence, severity="warning"), impact=impact)
        self.findings.append(found)
        _log.warning("AccelGuard: %s", found.line(impact))


prestartup = Prestartup()


@contextlib.contextmanager
def _importing_kernels(module: ModuleType) -> Iterator[None]:
    """ComfyUI imports these with or without their flags, and survives only an ImportError."""
    name = module.__name__
    key = environment.fingerprint(SimpleNamespace(type="cpu"), (name, "triton"))
    subject = journal.Subject(f"import/{name}", key, f"Importing {name}")
    if crash := journal.recall(subject):
        raise ImportError(f"{name} was not imported, since that ended an earlier run. {crash.evidence}")
    try:
        with journal.risky(subject), wrappers.on_import(module):
            yield
    except ImportError:
        raise
    except Exception as error:
        raise ImportError(f"{name} is installed, but cannot be imported: {error}") from error
