"""The body of a set-up script. The pack never runs this: it copies the text, and the user runs that.

Before any change, what may change is copied to a backup in the Python's own folder. Putting it back
needs no network. A backup with no `done.json` is from a run that was cut short.
"""

import contextlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

if __name__ != "__main__":
    raise ImportError("This is only the text of a script. No node, route or command of the pack can run it.")

SCRIPT = Path(os.path.abspath(sys.argv[0]))
LOCAL = SCRIPT.parent / "accelguard-files"  # A file that is here is not downloaded.
BACKUPS = Path(sys.prefix, "accelguard-backup")
SITE = Path(sysconfig.get_path("purelib"))
PYTHON = [sys.executable, *["-s"] * bool(sys.flags.no_user_site)]
LIBRARIES = ("triton", "triton[-_]*-info", "pytorch_triton*-info", "sageattention", "sageattention-*")


class StopError(Exception):
    """Its message is for the user."""


def main(plan: dict[str, Any]) -> int:
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    try:
        if comfyui_runs():
            raise StopError("ComfyUI is running. Close it, and start this again. Nothing was changed.")
        for backup in reversed(backups()):
            if not (backup / "done.json").exists():
                print("An earlier run was cut short. Putting its changes back first.")
                restore(backup)
        if "undo" in sys.argv[1:] or SCRIPT.stem.endswith("-undo"):
            undo()
        else:
            set_up(plan)
    except (StopError, OSError) as error:
        print(f"\n{error}")
        return 1
    return 0


def set_up(plan: dict[str, Any]) -> None:
    print(*plan["notes"], sep="\n")
    steps = [step for step in plan["steps"] if step["arguments"]]
    for step in plan["steps"]:
        if step["by_hand"]:
            print(f"This needs an administrator, so run it yourself if you have not: {step['by_hand']}")
    state = [[list(step["arguments"]) for step in steps], installed()]
    if not steps or any(read(backup / "done.json") == state for backup in backups()[-1:]):
        print("There is nothing to install.")
        return
    torch = next((one.version for one in importlib.metadata.distributions(name="torch")), "none")
    if torch.split(".")[:2] != plan["torch"].split(".")[:2]:
        raise StopError(
            f"This script is for torch {plan['torch']}, and this Python has {torch}. Make a new one."
        )
    pack = find_pack(plan["pack"])
    print(
        f"Python: {sys.executable}\nInstalled now: {', '.join(installed()) or 'no Triton or SageAttention'}"
    )
    before = doctor(pack)
    backup = back_up([expanded(folder) for folder in plan["folders"]])
    try:
        for number, step in enumerate(steps, 1):
            print(f"\nStep {number} of {len(steps)}: {step['title']}")
            env = {**os.environ, **({"PIP_FIND_LINKS": LOCAL.as_uri()} if LOCAL.is_dir() else {})}
            if subprocess.call(
                [*PYTHON, *map(argument, step["arguments"])], env=env, stdin=subprocess.DEVNULL
            ):
                raise StopError(f"This step failed: {step['title']}.")
        after = doctor(pack)
        judge(before, after, tuple(name for step in steps for name in step["proof"]))
    except BaseException as error:
        restore(backup)
        raise StopError(f"{error}\nEverything was put back as it was.") from error
    (backup / "done.json").write_text(json.dumps([state[0], installed()]), encoding="utf-8")
    for ability in after["abilities"]:
        print(f"{ability['name']}: {ability['state']}. {ability['detail']}")
    with contextlib.suppress(OSError):
        undoer = shutil.copy(SCRIPT, SCRIPT.with_stem(f"{SCRIPT.stem}-undo"))
        print(f"To undo this later, start {undoer}")
    print("Done. Start ComfyUI.", *plan["afterwards"], sep="\n")


def undo() -> None:
    made = backups()
    for backup in reversed(made):
        restore(backup)
    print("Everything is back as it was before the set-up." if made else "There is nothing to undo.")


def judge(before: dict[str, Any], after: dict[str, Any], proof: tuple[str, ...]) -> None:
    """Raises if the machine is worse, or if what was installed does not work."""
    passed = {row["name"] for row in before["checks"] if row["status"] == "ok"}
    bad = [row for row in after["checks"] if row["status"] != "ok"]
    bad = [row for row in bad if row["name"] in passed or row["name"].startswith(proof)]
    known = {found["id"] for found in before["findings"]}
    new = [found for found in after["findings"] if found["severity"] == "error" and found["id"] not in known]
    if bad or new:
        lines = [f"{row['name']}: {row['status']}, {row['detail']}" for row in bad]
        named = [found for found in after["findings"] if found in new or found["id"] in " ".join(lines)]
        lines += [f"{found['title']}.\n{found['evidence']}" for found in named]
        raise StopError("\n".join(["The trials did not pass.", *lines]))
    for name in proof:
        if not any(row["name"].startswith(name) for row in after["checks"]):
            print(f"This could not be tried here: {name}")


def doctor(pack: Path) -> dict[str, Any]:
    print("\nTrying torch, Triton and the kernels. This can take a few minutes.")
    command = [*PYTHON, str(pack), "doctor", "--json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    try:
        return json.loads(done.stdout)
    except ValueError:
        raise StopError("AccelGuard's check did not run.") from None


def find_pack(named: str) -> Path:
    nearby = Path(sys.prefix).parent.glob("**/custom_nodes/*/diagnostics/doctor.py")
    if Path(expanded(named), "diagnostics/doctor.py").is_file():
        return Path(expanded(named))
    for file in nearby:
        return file.parent.parent
    raise StopError("AccelGuard's folder was not found, so nothing could be proved. Nothing was changed.")


def comfyui_runs() -> bool:
    try:
        import psutil  # ComfyUI requires it.
    except ImportError:
        return False
    for process in psutil.process_iter(["cmdline", "cwd"]):
        program, *words = process.info["cmdline"] or [""]
        program = os.path.abspath(os.path.join(process.info["cwd"] or "", program))
        ours = Path(program).parent == Path(sys.executable).parent
        if ours and any(os.path.basename(word) == "main.py" for word in words):
            return True
    return False


def expanded(text: str) -> str:
    """A snapshot names no user."""
    for variable in ("%USERPROFILE%", "$HOME"):
        if text.startswith(variable):
            text = str(Path.home()) + text.removeprefix(variable)
    return text.replace("<user>", Path.home().name)


def argument(word: str) -> str:
    local = LOCAL / word.rpartition("/")[2]
    return local.as_uri() if word.startswith("https://") and local.is_file() else expanded(word)


def watched(folders: list[str]) -> list[Path]:
    found = [path for pattern in (*LIBRARIES, "pip", "pip-*-info") for path in SITE.glob(pattern)]
    found += [path for name in ("proton*", "pip*") for path in Path(sysconfig.get_path("scripts")).glob(name)]
    return [*found, *filter(Path.exists, map(Path, folders))]


def installed() -> list[str]:
    return sorted(
        path.name.removesuffix(".dist-info")
        for pattern in LIBRARIES
        for path in SITE.glob(pattern)
        if path.name.endswith("-info")
    )


def backups() -> list[Path]:
    """Oldest first."""
    return sorted(BACKUPS.glob("[0-9]*"))


def back_up(folders: list[str]) -> Path:
    backup, paths = BACKUPS / f"{len(backups()):04}", watched(folders)
    backup.mkdir(parents=True)
    for number, path in enumerate(paths):
        copy(path, backup / str(number))
    # Written last: with no list, nothing has been changed yet.
    (backup / "list.json").write_text(json.dumps([folders, list(map(str, paths))]), encoding="utf-8")
    return backup


def restore(backup: Path) -> None:
    """It can be repeated, since the copies stay until the end."""
    (backup / "done.json").unlink(missing_ok=True)
    if listed := read(backup / "list.json"):
        for path in watched(listed[0]):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        for number, name in enumerate(listed[1]):
            copy(backup / str(number), Path(name))
        (backup / "list.json").unlink()
    shutil.rmtree(backup)
    with contextlib.suppress(OSError):
        BACKUPS.rmdir()


def copy(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
