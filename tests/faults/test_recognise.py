import pytest

from accelguard.faults import recognise
from support.logs import CASES, LOGS, is_right

SITE = "/opt/venv/lib/python3.12/site-packages"
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


def ids(text):
    return [match.fault for match in recognise(text)]


def frame(path, function="f"):
    return f'  File "{SITE}/{path}", line 7, in {function}\n'


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_logs(case):
    assert is_right(case, ids(case["log"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (frame("sageattention/core.py") + frame("torch/_ops.py") + NO_KERNEL, "sage-arch-unsupported"),
        (frame("xformers/ops/fmha/cutlass.py") + NO_KERNEL, "xformers-mismatch"),
        (frame("torch/nn/functional.py") + NO_KERNEL, "torch-arch-missing"),
        (
            f"{LOGS['pascal-dropped-by-torch']}\n{frame('sageattention/core.py')}{NO_KERNEL}",
            "torch-arch-missing",
        ),
        ("It was an access violation (0xC0000005).\nExit code: -1073741571", "stack-overflow-crash"),
        ("The process ended with exit code -9.", "ram-exhausted"),
        ("got prompt\n已杀死", "ram-exhausted"),
        ("got prompt\nGetötet", "ram-exhausted"),
        ("The process ended with exit code -11.", "native-crash"),
        ("  0%|   | 0/20 [00:00<?, ?it/s]Killed", "ram-exhausted"),
        (f"{LOGS['tcc-command-only']}\ntcc: error: include file 'cuda.h' not found", "cuda-toolkit-unusable"),
        (f"{LOGS['ptxas-blank-4090']}\n{LOGS['ptx-version-86']}", "ptxas-too-old"),
        (
            "ptxas x.ptx, line 3; error : Feature 'cvt with .e4m3x2' requires .target sm_89",
            "fp8-unsupported-arch",
        ),
        ("ptxas fatal : Value 'sm_61' is not defined for option 'gpu-name'", "gpu-too-old"),
        ("Can't import SageAttention: No module named 'triton'", "triton-missing"),
        ("RuntimeError: No CUDA GPUs are available", "gpu-not-found"),
        ("UserWarning: XPU device count is zero!", "gpu-not-found"),
        ("RuntimeError: GET was unable to find an engine to execute this computation", "convolution-failed"),
        ("RuntimeError: Unable to find a valid cuDNN algorithm to run convolution", "convolution-failed"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "convolution-failed"),
        ("Device: cuda:0 Radeon [ZLUDA]\nRuntimeError: CUDA error: operation not supported", "rocm-failure"),
        ("W0101 torch/_dynamo/convert_frame.py:9] [2/8] last reason: 2/7: x.key == 'a'", "recompile-limit"),
        ("Error loading model: packages not found in your environment: a, flash_attn.", "flash-attn-missing"),
        ("NameError: name '__subclass_Tensor_1_c2' is not defined", "dynamo-unsupported"),
        ("Compiling entry function 'k' for 'sm_61'\nloc(a.py:1:2): error: 'tt.fp_to_fp' op", "gpu-too-old"),
        ("InternalTorchDynamoError: OutOfMemoryError: CUDA out of memory.", "vram-exhausted"),
        (
            "main.c(1): fatal error C1083: \u201cstdlib.h\u201d: No such file\ncuda_utils",
            "c-compiler-missing",
        ),
        ("ImportError: SageAttention 2 is not available. Use sdpa instead.", "sage-missing"),
        ("RuntimeError: this node requires triton", "triton-missing"),
        (
            f"Error occurred when executing KSampler:\n\n{NO_KERNEL}\n\n{frame('xformers/ops/a.py')}",
            "xformers-mismatch",
        ),
        (f"File {SITE}/sageattention/core.py:106, in sageattn(q)\n{NO_KERNEL}", "sage-arch-unsupported"),
        ("WeightsUnpickler error: Unsupported operand 60", "model-file-corrupt"),
        (
            "AttributeError: 'TensorVariable' object has no attribute 'x'\nfrom user code:",
            "dynamo-unsupported",
        ),
        (r'OSError: [WinError 126] Error loading "C:\v\torch\lib\fbgemm.dll" or one of', "torch-dll-load"),
        (f"\u2502 {SITE}/xformers/ops/a.py:12 in apply  \u2502\n{NO_KERNEL}", "xformers-mismatch"),
        (
            f"\u2502 {SITE}/xformers/ops/a.py \u2502\n\u2502 :12 in apply  \u2502\n{NO_KERNEL}",
            "xformers-mismatch",
        ),
        (f"{SITE}/xformers/ops/a.py in apply(cls)\n---> 12 f()\n{NO_KERNEL}", "xformers-mismatch"),
        (f"{SITE}/xformers/ops/a.py:12: in apply\n    f()\nE   {NO_KERNEL}", "xformers-mismatch"),
        (
            f"!!! Exception during processing !!! {NO_KERNEL}\nTraceback (most recent call last):\n"
            + frame("xformers/ops/a.py"),
            "xformers-mismatch",
        ),
        (frame("xformers/a.py") + "ModuleNotFoundError: No module named 'torch.b'", "xformers-mismatch"),
        (
            frame("sageattention/a.py") + "AttributeError: module 'torch.library' has no attribute 'b'",
            "sage-abi-mismatch",
        ),
        (
            frame("sageattention/a.py") + "RuntimeError: CUDA error: named symbol not found",
            "sage-arch-unsupported",
        ),
        ("ImportError: Could not import triton, which this kernel needs", "triton-missing"),
        ("RuntimeError: SageAttention must be installed to use this node", "sage-missing"),
        ("RuntimeError: Your GPU does not support bfloat16", "gpu-too-old"),
        ("RuntimeError: CUDA driver error: out of memory", "vram-exhausted"),
        ("RuntimeError: Insufficient VRAM to load the model", "vram-exhausted"),
        ("RuntimeError: The MPS device does not support bfloat16", "mps-unsupported"),
        (f"error: include file 'tccdefs.h' not found\n{LOGS['tcc-command-only']}", "path-unreadable"),
        ("OSError: 页面文件太小", "ram-exhausted"),
        ("HW Exception by GPU node-1 (Agent handle: 0x1) reason :GPU Hang", "gpu-watchdog-timeout"),
    ],
)
def test_one_root_cause_gives_one_match(text, expected):
    assert ids(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        frame("a.py") + "    except torch.OutOfMemoryError:\nKeyError: 'x'",
        frame("a.py") + '    check(ok, "CUDA out of memory")\nKeyError: 1',
        'raise RuntimeError("Failed to find C compiler. Please specify via CC")',
        '    assert headdim in [64, 96, 128], "headdim should be in [64, 96, 128]."',
        "Warning: Could not load sageattention: No module named 'sageattention'",
        "Found backend cuda: {'unavailable_reason': 'ImportError: libcuda.so.1: cannot open shared'}",
        "UserWarning: 1Torch was not compiled with flash attention.",
        "Warning: Ran out of memory when regular VAE decoding, retrying with tiled VAE decoding.",
        "MIOpen(HIP): Warning [IsEnoughWorkspace] Solver <GemmFwdRest>, workspace required: 150994944",
        "Windows fatal exception: code 0x8001010d",
        "some optimizations will not be enabled.\nModuleNotFoundError: No module named 'triton'",
        "[pack] Sage attention is not installed, using sdpa",
        "Graph break in user code at a.py:3\nDeveloper debug context: x\nfrom user code:",
        "RuntimeError: DataLoader worker is killed. This might be caused by not enough shared memory (shm).",
        "output contains nan: False",
        "The process ended with exit code 1.",
        "allocated 3221225725 bytes; seed 13221225477; error code 139",
        "torch._dynamo.exc.TorchRuntimeError: Failed running mm(*(FakeTensor(...)): a and b must "
        "have same reduction dim\n\nfrom user code:",
        frame("comfy/app_settings.py") + "json.decoder.JSONDecodeError: Expecting value",
        frame("pack/nodes.py") + "UnicodeDecodeError: 'gbk' codec can't decode byte 0x80",
        r"PermissionError: [WinError 5] Access is denied: 'D:\ComfyUI\output\a.png'",
        "ImportError: DLL load failed while importing cv2: The specified module could not be found.",
        f"{SITE}/triton/runtime/interpreter.py:4: RuntimeWarning: invalid value encountered in cast",
        "    106     if full:\n--> 107         log(x, 'CUDA out of memory')\nKeyError: 1",
        '\u2502 \u2771 12 \u2502   check(ok, "CUDA out of memory")  \u2502\nKeyError: 1',
        frame("a.py") + '    raise OSError("CUDA out of memory" if full else "no")\nOSError: no',
        "If you get CUDA out of memory errors, lower the tile size",
        "Sage attention not found (No module named 'sageattention'), using SDPA",
        "No module named 'flash_attn'. Proceeding without it.",
        "RuntimeError: Failed to import triton_python_backend_utils",
        "RuntimeError: FP8 matmul requires weights of this architecture to be divisible by 16",
        "ValueError: cannot reshape array of size 12 into shape (5,5)",
    ],
)
def test_decoys_match_nothing(text):
    assert ids(text) == []


def test_the_latest_job_comes_first():
    first, second = LOGS["allocation-on-device"], LOGS["sd15-160"]
    assert ids(f"got prompt\n{first}\ngot prompt\n{second}") == ["sage-head-dim", "vram-exhausted"]
    assert ids(f"got prompt\n{second}\ngot prompt\n{first}") == ["vram-exhausted", "sage-head-dim"]


@pytest.mark.parametrize(
    ("setup", "error", "expected"),
    [
        ("Device: cuda:0 NVIDIA GeForce RTX 2070", "PassManager::run failed", ["gpu-too-old"]),
        ("Device: cuda:0 NVIDIA GeForce RTX 4090", "PassManager::run failed", ["triton-kernel-failed"]),
        ("Device: cuda:0 AMD Radeon RX 6800", "CUBLAS_STATUS_NOT_SUPPORTED in f(CUDA_R_16BF)", []),
        ("", "CUBLAS_STATUS_NOT_SUPPORTED in f(CUDA_R_16BF)", ["gpu-too-old"]),
        ("pytorch version: 2.5.1+cpu", "No CUDA GPUs are available", ["torch-cpu-build"]),
        ("pytorch version: 2.5.1+cu124", "No CUDA GPUs are available", ["gpu-not-found"]),
    ],
)
def test_the_start_up_lines_decide_from_afar(setup, error, expected):
    assert ids(f"{setup}\n" + "loading\n" * 2000 + f"got prompt\nRuntimeError: {error}") == expected
