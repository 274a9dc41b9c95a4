"""Join the running ComfyUI."""

import logging
import sys

import app.logger
import comfy.model_management
import folder_paths
from comfy.cli_args import args
from server import PromptServer

from .. import store
from ..faults import finding
from ..runtime import background
from ..shield.session import session
from ..store import journal, scratch, settings, setups
from ..store.desk import desk
from .jobs import node_status, prompts, records
from .life import harmless
from .patches import patches
from .prestartup import prestartup
from .recovery import restart
from .recovery.keeper import keeper
from .recovery.resume import offers
from .server import routes
from .watch import history

log = logging.getLogger("accelguard")


def attach() -> None:
    """Of two copies of the pack, only the first tells of earlier crashes."""
    store.join(folder_paths.get_user_directory())
    logging.getLogger("accelguard.details").setLevel(logging.WARNING)  # each job's one line holds them
    session.host, session.context = node_status.host_of_running_node, prompts.node_types
    patches.follow()
    background.on_news(node_status.announce)
    session.try_kernels(comfy.model_management.get_torch_device(), _libraries_in_use())
    if words := settings.unknown_words():
        said = f"{settings.EVERYWHERE} takes {', '.join(settings.GUARDS)}, and not {', '.join(words)}."
        log.warning("AccelGuard: %s", said)
    desk.take(repr([folder_paths.__file__, folder_paths.get_output_directory(), args.cuda_device]), args.port)
    if routes.register(PromptServer.instance):
        PromptServer.instance.app.on_startup.append(_with_packs_loaded)
        for found in journal.earlier_crashes():
            log.warning("AccelGuard, from an earlier run: %s", found.line(found.evidence))


async def _with_packs_loaded(server: object) -> None:
    on = settings.in_force()
    with harmless():
        records.recorder.close_earlier()
        if on["resume"]:
            offers.collect()
            restart.resume_if_asked()
        else:
            keeper.drop_all()
        if count := len(offers.as_data()["jobs"]):
            log.warning("AccelGuard: jobs that were interrupted: %d. Its tab can resume them.", count)
    with harmless():
        scratch.sweep()
        setups.trim()
        printed = "".join(line["m"] for line in app.logger.get_logs() or ())
        found = history.of_start(printed) if on["enabled"] else []
        found += [finding("hook-moved", ", ".join(sorted(patches.missing)))] * bool(patches.missing)
        prestartup.findings += found
        for one in found:
            log.warning("AccelGuard: %s. %s\n%s", one.title, one.evidence, one.fix)


def _libraries_in_use() -> list[str]:
    """ComfyUI imports each of these that is installed, so most count only if it has chosen them."""
    chosen = {
        "sageattention": True,
        "flash_attn": args.use_flash_attention,
        "xformers": comfy.model_management.xformers_enabled(),
        "comfy_kitchen": getattr(args, "use_ck_attention", False),
    }
    return [name for name in chosen if chosen[name] and name in sys.modules]
