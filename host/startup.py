"""Join the running ComfyUI."""

import logging

import comfy.model_management
import folder_paths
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
    session.try_kernels(comfy.model_management.get_torch_device())
    if words := settings.unknown_words():
        said = f"{settings.EVERYWHERE} takes {', '.join(settings.GUARDS)}, and not {', '.join(words)}."
        log.warning("AccelGuard: %s", said)
    if routes.register(PromptServer.instance):
        for found in journal.earlier_crashes():
            log.warning("AccelGuard, from an earlier run: %s", found.line(found.evidence))
