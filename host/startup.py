"""Join the running ComfyUI."""

import logging
import sys

import comfy.model_management
import folder_paths
from comfy.cli_args import args
from server import PromptServer

from .. import store
from ..shield.session import session
from ..store import journal, settings
from .jobs import node_status, prompts
from .patches import patches
from .server import routes

log = logging.getLogger("accelguard")


def attach() -> None:
    """Of two copies of the pack, only the first tells of earlier crashes."""
    store.join(folder_paths.get_user_directory())
    logging.getLogger("accelguard.details").setLevel(logging.WARNING)  # each job's one line holds them
    session.host, session.context = node_status.host_of_running_node, prompts.node_types
    patches.follow_settings()
    session.try_kernels(comfy.model_management.get_torch_device(), _libraries_in_use())
    if words := settings.unknown_words():
        said = f"{settings.EVERYWHERE} takes {', '.join(settings.GUARDS)}, and not {', '.join(words)}."
        log.warning("AccelGuard: %s", said)
    if routes.register(PromptServer.instance):
        for found in journal.earlier_crashes():
            log.warning("AccelGuard, from an earlier run: %s", found.line(found.evidence))


def _libraries_in_use() -> list[str]:
    """ComfyUI imports each of these that is installed, so most count only if it has chosen them."""
    chosen = {
        "sageattention": True,
        "flash_attn": args.use_flash_attention,
        "xformers": comfy.model_management.xformers_enabled(),
        "comfy_kitchen": getattr(args, "use_ck_attention", False),
    }
    return [name for name in chosen if chosen[name] and name in sys.modules]
