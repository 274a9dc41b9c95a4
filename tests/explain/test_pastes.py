"""The same faults in the forms in which people really paste them."""

import json
import re

import pytest

from accelguard.diagnostics.explain import UnreadableLog, decode, explain
from support.logs import CASES, LOGS, is_right, named

START = r"""** Platform: Windows
** Python version: 3.12.7 (tags/v3.12.7:0b05ead, Oct  1 2024, 03:06:41) [MSC v.1941 64 bit (AMD64)]
** Python executable: D:\AI tools\python_embeded\python.exe
pytorch version: 2.7.1+cu128
Device: cuda:0 NVIDIA GeForce RTX 5090 : cudaMallocAsync
Found comfy_kitchen backend triton: {'unavailable_reason': "ImportError: No module named 'triton'"}
[pack] No module named 'flash_attn'
Using sage attention
Starting server
"""
SHAPES = "mat1 and mat2 shapes cannot be multiplied (77x768 and 4096x5120)"
WORKFLOW = {"nodes": [{"type": "Note", "widgets_values": ["If you get CUDA out of memory, [lower] it"]}]}


def each_line(template):
    return lambda log: "\n".join(template.format(line) for line in log.split("\n"))


def report(kind, message, logs="", frames=""):
    return (
        f"# ComfyUI Error Report\n## Error Details\n- **Node Type:** KSampler\n- **Exception Type:** {kind}\n"
        f"- **Exception Message:** {message}\n## Stack Trace\n```\n{frames}\n```\n## System Information\n"
        f"- **OS:** nt\n## Logs\n```\n{logs}\n```\n## Attached Workflow\n```\n{json.dumps(WORKFLOW)}\n```\n"
    )


def wrapped(log):
    return "\n".join(line[at : at + 120] for line in log.split("\n") for at in range(0, len(line) or 1, 120))


FORMS = {
    "plain": str,
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "colours": each_line("\x1b[1;31m{}\x1b[0m"),
    "stamps": each_line("2025-10-11T13:30:59.035493 - {}"),
    "manager log": each_line("[2025-09-13 21:35:38.284] {}"),
    "docker": each_line("comfy-1  | {}"),
    "swarm": each_line("2025-05-02 15:41:10.870 [Warning] [ComfyUI-0/STDERR] {}"),
    "quoted": each_line("> {}"),
    "flattened": lambda log: 'File "a.py", line 1, in f x = g() ' * 300 + log.replace("\n", " "),
    "json": lambda log: json.dumps({"exception_message": log}),
    "colours in json": lambda log: json.dumps({"m": re.sub(r"\w+", "\x1b[31m\\g<0>\x1b[0m", log)}),
    "wrapped": wrapped,
    "stamped and wrapped": lambda log: wrapped(each_line("[2025-09-13 21:35:38.284] {}")(log)),
    "markdown": lambda log: re.sub(r"[\\`*_{}\[\]()<>#+.!|-]", r"\\\g<0>", log),
    "markdown, as an editor escapes it": lambda log: re.sub(r"[\\*_\[\]]", r"\\\g<0>", log),
    "markdown, with bare backslashes": lambda log: re.sub(r"[*_]", r"\\\g<0>", log),
    "repeated": lambda log: f"{log}\n" * 20,
    "whole console": lambda log: f"{START}got prompt\n  5%|\u258c  | 1/20\r 10%|\u2588  | 2/20\r{log}\n",
    "whole report": lambda log: report("RuntimeError", "see the logs", f"{START}got prompt\n{log}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_log_in_every_form(form):
    found = {case["id"]: named(explain(FORMS[form](case["log"]))) for case in CASES}
    assert {case["id"]: found[case["id"]] for case in CASES if not is_right(case, found[case["id"]])} == {}
    assert all(len(ids) == len(set(ids)) for ids in found.values())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings(encoding):
    assert decode(LOGS["msvc-python-h-ru"].encode(encoding)) == LOGS["msvc-python-h-ru"]


@pytest.mark.parametrize("page", ["cp1251", "cp866", "cp1252", "cp850", "gbk", "cp950", "cp932", "cp949"])
def test_a_log_in_a_legacy_code_page_gives_the_same_answer(page):
    held = [
        log for log in LOGS.values() if not log.isascii() and log.encode(page, "replace").decode(page) == log
    ]
    assert held
    assert [log for log in held if named(explain(decode(log.encode(page)))) != named(explain(log))] == []


def test_a_utf16_log_that_another_program_appended_to():
    data = START.encode("utf-16") + LOGS["cpu-allocator"].encode()
    assert named(explain(decode(data))) == ["ram-exhausted"]


def test_a_screenshot_is_refused():
    with pytest.raises(UnreadableLog, match="picture"):
        decode(b"\x89PNG\r\n\x1a\n")


def test_lines_that_a_console_wrapped():
    text = "\n".join(
        line[at : at + 80] for line in LOGS["ptx-version-86"].split("\n") for at in range(0, len(line), 80)
    )
    assert "Unsupported .version" not in text
    assert named(explain(text)) == ["ptxas-too-old"]


def test_a_report_is_about_its_own_error_and_reads_its_frames():
    frames = '  File "C:\\v\\Lib\\site-packages\\triton\\runtime\\cache.py", line 69, in get_group\n'
    text = report(
        "json.decoder.JSONDecodeError", "Expecting value", f"got prompt\n{LOGS['sd15-160']}", frames
    )
    assert named(explain(text)) == ["compile-cache-corrupt", "sage-head-dim"]


def test_an_ordinary_error_among_harmless_notices_is_no_fault():
    logs = f"WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions.\n{START}got prompt"
    result = explain(report("RuntimeError", SHAPES, logs))
    assert named(result) == []
    assert "knows no fault" in result.note and SHAPES in result.note


def test_a_workflow_alone_is_no_fault():
    assert explain(json.dumps(WORKFLOW, indent=2)).findings == []


def test_an_earlier_job_is_not_blamed_for_the_last():
    result = explain(f"got prompt\n{LOGS['allocation-on-device']}\ngot prompt\nRuntimeError: {SHAPES}")
    assert [(found.id, found.severity) for found in result.findings] == [("vram-exhausted", "warning")]
    assert SHAPES in result.note


def test_a_fallback_is_a_warning():
    assert explain(LOGS["fp32-harmless-fallback"]).findings[0].severity == "warning"


def test_the_fix_uses_the_facts_of_the_text():
    result = explain(START + "got prompt\nModuleNotFoundError: No module named 'triton.common'")
    command = result.findings[0].fix.split("\n")[1]
    assert command.startswith(r'    "D:\AI tools\python_embeded\python.exe" -s -m pip install')
    assert command.endswith('"triton-windows==3.3.*"')
    assert result.facts["GPU architecture"] == "sm120"


def test_the_fix_uses_no_fact_of_this_machine(monkeypatch):
    monkeypatch.setattr("accelguard.faults.Machine.here", lambda: pytest.fail("looked at this machine"))
    result = explain("ModuleNotFoundError: No module named 'triton'")
    assert result.facts == {} and "\n    python -m pip" in result.findings[0].fix


@pytest.mark.parametrize("path", [r"C:\a&calc\python.exe", r"C:\%X%\python.exe", "/a/$(id)/bin/python"])
def test_a_path_that_a_shell_would_act_on_never_reaches_a_command(path):
    result = explain(f"** Python executable: {path}\nModuleNotFoundError: No module named 'triton'")
    assert "\n    python -m pip" in result.findings[0].fix


def test_a_message_that_was_wrapped_between_words():
    text = "RuntimeError: CUDA error: no kernel image is \navailable for execution on the device"
    assert named(explain(text)) == ["torch-arch-missing"]


FOLDERS = [".venv", "_venv", "-venv", "(old) venv", "[new] venv", "+venv", "@venv", "nVidia venv", "new_venv"]
FOLDERS += ["Ann's venv", "MYCOMF~1 venv", "a,b #2 venv", "Zu\u0308rich venv", "\uff08\u65b0\uff09venv"]
AROUND = {
    "alone": str,
    "below escaped prose": lambda log: f"It says \\*\\*flash\\_attn\\*\\* \\[sic\\]\\.\n```\n{log}\n```",
    "beside JSON": lambda log: f'{{"a": "b\\nTraceback"}}\n{log}',
    **{name: form for name, form in FORMS.items() if name in ("json", "markdown", "quoted")},
    "whole report": lambda log: report("ImportError", "see the logs", log),
    "an editor's markdown": FORMS["markdown, as an editor escapes it"],
    "bare backslashes": FORMS["markdown, with bare backslashes"],
}


@pytest.mark.parametrize("form", AROUND)
@pytest.mark.parametrize("start", [r"D:\My ComfyUI", "D:", r"D:\.ai\_tools"])
def test_a_path_comes_out_as_it_went_in(form, start):
    for folder in FOLDERS:
        python = rf"{start}\{folder}\Scripts\python.exe"
        frame = rf'  File "{start}\{folder}\Lib\site-packages\pack\__init__.py", line 1, in <module>'
        # Where only underscores are escaped, `\_venv` can be told from `_venv` only by another escape.
        plain = [frame.replace("__init__", "nodes")] * (form != "bare backslashes")
        for line in (f"** Python executable: {python}", frame, *plain):
            result = explain(AROUND[form](f"{line}\nModuleNotFoundError: No module named 'triton'"))
            assert result.facts["Python"] == python and python in result.findings[0].fix


@pytest.mark.parametrize("folder", ["Ann\u2019s AI", "\u753b\u50cf\u3000\u751f\u6210"])
def test_a_folder_keeps_a_character_that_is_plain_elsewhere_in_a_paste(folder):
    python = rf"D:\{folder}\venv\Scripts\python.exe"
    log = f"** Python executable: {python}\nModuleNotFoundError: No module\u3000named \u2018triton\u2019"
    assert python in explain(log).findings[0].fix


@pytest.mark.parametrize("error", ["CUDA out of memory while drawing {}", "cannot draw {!r}"])
@pytest.mark.parametrize("prompt", ["1girl,solo,long_hair", "\u6211\u7684\u90bb\u5c45", "my neighbour Ann"])
def test_the_prompt_of_an_attached_workflow_is_cut_from_the_error(error, prompt):
    for workflow in (
        json.dumps({"nodes": [{"type": "CLIPTextEncode", "widgets_values": [prompt]}]}),
        json.dumps({"6": {"class_type": "CLIPTextEncode", "inputs": {"text": prompt}}}, indent=2),
    ):
        result = explain(report("RuntimeError", error.format(prompt)).replace(json.dumps(WORKFLOW), workflow))
        said = "\n".join([result.note, *(found.evidence for found in result.findings)])
        assert error.format("<text>") in said and prompt not in said
