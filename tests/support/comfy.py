"""Find a real ComfyUI, start it with the pack in a scratch folder, and post graphs to it."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from .needs import lacks

SUPPORT = Path(__file__).resolve().parent
PACK = SUPPORT.parent.parent
TEXT_EVENT = 3


def find_comfy():
    """COMFYUI_DIR, else the ComfyUI that the pack sits in, else comfy-cli's default workspace."""
    if named := os.environ.get("COMFYUI_DIR"):
        assert Path(named, "main.py").is_file(), f"COMFYUI_DIR={named} holds no ComfyUI"
        return Path(named)
    for folder in (
        PACK.parent.parent,
        Path.home() / "comfy/ComfyUI",
        Path.home() / "Documents/comfy/ComfyUI",
    ):
        if (folder / "main.py").is_file() and (folder / "comfy").is_dir():
            return folder
    lacks("ComfyUI", "set COMFYUI_DIR to an install")


def find_old_comfy():
    folder = Path(os.environ.get("COMFYUI_OLD_DIR") or f"{find_comfy()}-0.3.64")
    if not (folder / "main.py").is_file():
        lacks("ComfyUI 0.3.64", "set COMFYUI_OLD_DIR to an install")
    return folder


def find_pack(name):
    """Another node pack, from COMFYUI_PACKS_DIR, beside ComfyUI or in it. None if it is nowhere."""
    comfy = find_comfy()
    folders = (os.environ.get("COMFYUI_PACKS_DIR"), comfy.parent / "packs", comfy / "custom_nodes")
    return next((Path(folder, name) for folder in folders if folder and Path(folder, name).is_dir()), None)


def python_of(comfy):
    for venv in (".venv", "venv"):
        for program in ("bin/python", "Scripts/python.exe"):
            if (comfy / venv / program).exists():
                return str(comfy / venv / program)
    embedded = comfy.parent / "python_embeded/python.exe"
    return str(embedded) if embedded.exists() else sys.executable


def release(name):
    """A folder for PYTHONPATH that holds this release, so that no environment has to change."""
    folder = Path(sys.prefix, "releases", name)
    if not folder.is_dir():
        lacks("the kernels' releases", f"run the tests with scripts/run.py, which sets up {name}")
    return folder


def sage_release(version):
    return release(f"sageattention-{version}")


_scratch = functools.cache(lambda: tempfile.TemporaryDirectory(prefix="accelguard-tests-"))


def shared_folder(name):
    """A folder that lasts for the whole test run."""
    folder = Path(_scratch().name, name)
    folder.mkdir(exist_ok=True)
    return folder


@functools.cache
def checkpoints(comfy, wide=False):
    target = shared_folder(f"models-{comfy.name}-{wide}")
    command = [
        python_of(comfy),
        "-B",
        str(SUPPORT / "checkpoints.py"),
        str(comfy),
        str(target),
        "wide" * wide,
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=target)
    assert done.returncode == 0, done.stderr
    return target


def repository_in(parent):
    """The files as they stand, committed afresh under another folder name."""
    folder = parent / "ComfyUI-AccelGuard"
    left_out = shutil.ignore_patterns(".*", "node_modules", "build", "*.egg-info", "__pycache__")
    shutil.copytree(PACK, folder, ignore=left_out)
    shutil.copy(PACK / ".comfyignore", folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "test")):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder


def link(source, target):
    try:
        target.symlink_to(source, target_is_directory=True)
    except OSError:  # Windows allows links only in developer mode
        shutil.copytree(source, target, ignore=shutil.ignore_patterns(".*"))


@dataclass
class Job:
    outcome: str = "died"  # or success, error, interrupted
    error: dict = field(default_factory=dict)
    texts: dict = field(default_factory=dict)  # node id -> every text shown on it, in order
    outputs: dict = field(default_factory=dict)
    latent: object = None
    log: str = ""
    seconds: float = 0.0
    id: str = ""
    record: dict | None = None  # from /accelguard/jobs

    @property
    def guards(self):
        return self.record["guards"]

    def guard(self, node, name=None):
        (found,) = (g for g in self.record["guards"] if g["node"] == node and name in (None, g["guard"]))
        return found

    def text(self, node):
        return self.texts[node][-1]


class Comfy:
    """A server in `base`. Its state folder, `home`, and its files outlive a restart."""

    def __init__(self, base, *, comfy=None, env=None, path=(), packs=(), args=(), gpu=False, ours=PACK):
        self.comfy = comfy or find_comfy()
        self.base, self.args = Path(base), [*args, *([] if gpu else ["--cpu"])]
        self.home, self.log_file = self.base / "accelguard-home", self.base / "server.log"
        self.process, self.python, self.launcher = None, python_of(self.comfy), []
        self.env = {
            "ACCELGUARD_HOME": str(self.home),
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "PYTHONUNBUFFERED": "1",
            **(env or {}),
        }
        (self.base / "custom_nodes").mkdir(parents=True)
        link(checkpoints(self.comfy, gpu), self.base / "models")
        link(ours, self.base / "custom_nodes/accelguard")
        for pack in (SUPPORT / "test_nodes", *map(Path, packs)):
            link(pack, self.base / "custom_nodes" / pack.name)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    def start(self):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        command = [
            *(self.python, *self.launcher, str(self.comfy / "main.py"), "--disable-api-nodes"),
            *("--listen", "127.0.0.1", "--port", str(self.port)),
            *("--base-directory", str(self.base), "--database-url", f"sqlite:///{self.base / 'comfy.db'}"),
            *(
                []
                if any(flag.endswith("-attention") for flag in self.args)
                else ["--use-pytorch-cross-attention"]
            ),
            *self.args,
        ]
        # torch exports these when it is imported; they are this process's, not the server's.
        unwanted = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        env = {name: value for name, value in os.environ.items() if name not in unwanted} | self.env
        with open(self.log_file, "ab") as log:
            # A test run that was started in the background would hand on that it ignores Ctrl+C.
            hears = None if os.name == "nt" else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            self.process = subprocess.Popen(
                command, cwd=self.base, env=env, stdout=log, stderr=log, preexec_fn=hears
            )
        deadline = time.monotonic() + 240
        while self.alive and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                self.get("/system_stats")
                return self
            time.sleep(0.2)
        self.stop()
        raise AssertionError(f"ComfyUI did not start:\n{self.log[-4000:]}")

    def stop(self):
        if self.alive:
            self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def get(self, route):
        return self._send(urllib.request.Request(self.url + route))

    def post(self, route, body=None):
        data = json.dumps(body or {}).encode()
        return self._send(
            urllib.request.Request(self.url + route, data, {"Content-Type": "application/json"})
        )

    def _send(self, request):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
            return json.loads(reply.read() or "null")

    def run(self, graph, *, on_text=None, timeout=600, workflow=None):
        """Run a graph to its end. `on_text(node, text)` sees each text while the job runs."""
        import websocket  # late, since the GPU tests use this module where only torch and pytest exist

        client, job, logged = uuid.uuid4().hex, Job(), len(self.log)
        address = f"ws://127.0.0.1:{self.port}/ws?clientId={client}"
        events = websocket.create_connection(address, timeout=timeout, http_no_proxy=["127.0.0.1"])
        started = time.perf_counter()
        try:
            extra = {"extra_data": {"extra_pnginfo": {"workflow": {"id": workflow}}}} if workflow else {}
            job.id = self.post("/prompt", {"prompt": graph, "client_id": client, **extra})["prompt_id"]
            self._follow(events, job, on_text)
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"the graph was refused: {refusal.read().decode()}") from None
        except (ConnectionError, websocket.WebSocketConnectionClosedException):
            self.process.wait(30)
        finally:
            events.close()
        job.seconds = time.perf_counter() - started
        if self.alive:
            while not self.get(f"/history/{job.id}"):  # which it enters once it is on record
                time.sleep(0.005)
            job.record = self.record(job.id)
        job.log = self.log[logged:]
        for output in job.outputs.values():
            for saved in output.get("latents", ()):
                from safetensors.torch import load_file

                job.latent = load_file(self.base / "output" / saved["subfolder"] / saved["filename"])[
                    "latent_tensor"
                ]
        return job

    def _follow(self, events, job, on_text):
        while job.outcome == "died":
            message = events.recv()
            if isinstance(message, bytes):
                if int.from_bytes(message[:4], "big") == TEXT_EVENT:
                    end = 8 + int.from_bytes(message[4:8], "big")
                    node, text = message[8:end].decode(), message[end:].decode()
                    job.texts.setdefault(node, []).append(text)
                    if on_text:
                        on_text(node, text)
            elif message:
                event = json.loads(message)
                if event["type"] == "executed":
                    job.outputs[event["data"]["node"]] = event["data"]["output"] or {}
                elif event["type"] in ("execution_success", "execution_error", "execution_interrupted"):
                    job.outcome, job.error = event["type"].removeprefix("execution_"), event["data"]

    def record(self, job):
        return next((r for r in self.get("/accelguard/jobs?limit=50")["jobs"][::-1] if r["job"] == job), None)

    def queue(self, graph, **extra):
        return self.post("/prompt", {"prompt": graph, "extra_data": extra})["prompt_id"]

    def wait_until(self, condition, timeout=120):
        deadline = time.monotonic() + timeout
        while not (found := condition()):
            assert time.monotonic() < deadline, self.log[-4000:]
            time.sleep(0.02)
        return found

    def wait_for_queue(self):
        self.wait_until(lambda: not self.get("/prompt")["exec_info"]["queue_remaining"])

    def wait_for_background(self, timeout=400):
        deadline = time.monotonic() + timeout
        while self.get("/accelguard/state")["background"]:
            assert time.monotonic() < deadline, "work in the background did not end"
            time.sleep(0.1)

    def settled(self, make_graph):
        """The job that follows one which did not wait for its graphs."""
        self.finish(make_graph())
        self.wait_for_background()
        return self.finish(make_graph())

    def finish(self, graph, **options):
        """Run a graph that must succeed."""
        job = self.run(graph, **options)
        assert job.outcome == "success", job.log[-6000:]
        return job
