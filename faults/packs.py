"""Which node pack a failure came from, and where its user turns Sage or compiling off."""

import re
from dataclasses import replace

from .machine import Machine
from .messages import Message, say
from .records import Finding

# Their models have a type of their own, to which no node of ours connects. By name: how their nodes begin.
WRAPPERS = {
    "WanVideoWrapper": "WanVideo",
    "HunyuanVideoWrapper": "HyVideo",
    "CogVideoXWrapper": "CogVideo",
    "FramePackWrapper": "FramePack",
    "SeedVR2": "SeedVR2",
}
_FOLDER = re.compile(r"custom_nodes[\\/]{1,4}(\w[\w.-]{0,80})")
_NODE = re.compile(rf"\b({'|'.join(WRAPPERS.values())})(?:Sampler|ModelLoader|Decode|Encode|VideoUpscaler)")
# These stand in nearly every traceback, because they wrap ComfyUI's sampler or its printing.
_BYSTANDERS = re.compile(
    r"accelguard|manager|advanced-?controlnet|impact-pack|tileddiffusion|crystools", re.I
)


def pack_in(text: str) -> str:
    """The pack of the innermost frame or of the failed node. Empty if the text names none."""
    folders = [name for name in _FOLDER.findall(text) if not _BYSTANDERS.search(name)]
    if folders:
        return next(
            (name for name in (*WRAPPERS, "KJNodes") if name.lower() in folders[-1].lower()), folders[-1]
        )
    if node := _NODE.search(text):
        return next(name for name, start in WRAPPERS.items() if start == node[1])
    return "KJNodes" if re.search(r"[a-z]KJ\b", text) else ""


def is_a_bystander(path: str) -> bool:
    return any(map(_BYSTANDERS.search, _FOLDER.findall(path)))


def attributed(found: Finding, machine: Machine) -> Finding:
    said = say("pack.happened-in", impact=found.impact, pack=machine.pack)
    return replace(found, impact=said) if machine.pack else found


def without_sage(machine: Machine) -> Message:
    if machine.pack in WRAPPERS:
        return say("sage.off-in-wrapper", pack=machine.pack)
    if machine.pack == "KJNodes":
        return say("sage.off-in-kjnodes")
    return say("sage.off")


def without_compile(machine: Machine) -> Message:
    if machine.pack in WRAPPERS:
        name = "torch_compile_args" if machine.pack == "SeedVR2" else "compile_args"
        return say("compile.off-in-wrapper", name=name, pack=machine.pack)
    return say("compile.off")


def update(machine: Machine) -> Message:
    if machine.pack:
        return say("pack.update", pack=machine.pack)
    return say("pack.update-unknown")
