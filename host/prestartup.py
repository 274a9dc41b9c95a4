"""Raise the shield before ComfyUI imports torch, and let ComfyUI start when Sage cannot be imported."""

import contextlib
import importlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType, SimpleNamespace

import folder_paths

from .. import shield, store
from ..faults import Finding, finding, say
from ..shield import imports, wrappers
from ..store import environment, journal, settings

_log = logging.getLogger("accelguard")


class Prestartup:
    def __init__(self) -> None:
        self.raised = False  # Raised later, the shield misses functions that other code has imported.
        self.findings: list[Finding] = []

    def raise_shield(self) -> None:
        store.join(folder_paths.get_user_directory())
        self.raised = settings.read()["shield"]
        if self.raised:
            shield.enable()
            for name in ("sageattention", "sageattn3"):
                imports.around(name, _importing_sage)
            imports.around("comfy.ldm.modules.attention", self._choosing_attention)
            _log.info("AccelGuard: the shield is on, and guards Sage and torch.compile in every workflow.")

    @contextlib.contextmanager
    def _choosing_attention(self, module: ModuleType) -> Iterator[None]:
        """With the flag and no Sage, this module would end the process."""
        args = importlib.import_module("comfy.cli_args").args
        try:
            if args.use_sage_attention:
                from sageattention import sageattn  # noqa: F401
        except ImportError as error:
            from ..runtime import causes

            args.use_sage_attention = False
            verdict = causes.of_error(error, "sage-abi-mismatch")
            impact = say("start.exact-for-sage")
            found = replace(finding(verdict.fault, verdict.evidence, severity="warning"), impact=impact)
            self.findings.append(found)
            _log.warning("AccelGuard: %s", found.line(impact))
        yield


prestartup = Prestartup()


@contextlib.contextmanager
def _importing_sage(module: ModuleType) -> Iterator[None]:
    """ComfyUI imports an installed Sage with or without its flag, and survives only an ImportError."""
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
