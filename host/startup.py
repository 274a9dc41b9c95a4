"""Join the running ComfyUI."""

import logging

import folder_paths
from server import PromptServer

from .. import shield, store
from ..store import journal, settings
from . import everywhere, shielding
from .jobs import failures, node_status, prompts, records
from .server import routes


def attach() -> None:
    """Of two copies of the pack, only the first tells of earlier crashes."""
    store.join(folder_paths.get_user_directory())
    prompts.on_end(_ended)
    logging.getLogger("accelguard.details").setLevel(logging.WARNING)  # each job's one line holds them
    shielding.attach()
    everywhere.apply()
    if words := settings.unknown_words():
        said = f"{settings.EVERYWHERE} takes {', '.join(settings.GUARDS)}, and not {', '.join(words)}."
        logging.getLogger("accelguard").warning("AccelGuard: %s", said)
    if routes.register(PromptServer.instance):
        for found in journal.earlier_crashes():
            line = " ".join(f"{found.title} [{found.id}]. {found.evidence} Fix: {found.fix}".split())
            logging.getLogger("accelguard").warning("AccelGuard, from an earlier run: %s", line)


def _ended(job: prompts.Prompt) -> None:
    shield.finish()
    if not job.part:
        node_status.close(job)
        failures.close(job)
        records.close(job)
