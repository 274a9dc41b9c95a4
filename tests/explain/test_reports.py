import json
import subprocess
import sys

import pytest

from accelguard.diagnostics.report import Report, as_json, as_markdown, as_text, exit_status
from accelguard.diagnostics.report.redact import redact
from accelguard.faults import Machine, finding

TOKEN = "hf_" + "aB3" * 11


def report_of(evidence="seen", **machine):
    return Report([finding("xformers-mismatch", evidence, Machine(**machine))])


@pytest.mark.parametrize(
    "text",
    [
        r"C:\Users\marlow\x.py",
        r"'c:\\users\\marlow\\AppData\\Local\\Temp\\torchinductor_marlow\\a'",
        r"C:/Users/Ann marlow/x.py",
        r"C:\Users\O'marlow\x.py",
        r"C:\Users\marlow",
        r"\\wsl$\Ubuntu\home\marlow\x",
        "/mnt/c/Users/marlow/x /Users/marlow/y",
        "marlow@box:/home/marlow$ ls /data/marlow/models",
        "/tmp/torchinductor_marlow/ab",
        r"C:\Temp\torchinductor_Ann marlow\ab",
        r"Permission denied: 'C:\\Temp\\torchinductor_Ann marlow'",
        r"C:\Users\Ann marlow\x and C:\Temp\torchinductor_Ann marlow is full, as is C:\Users\Ann marlow.",
        r"C:\Users\marlow\x runs D:\ComfyUI-marlow\main.py",
        "/home/marlow/x cannot write /scratch/marlow (or cache_marlow).",
        "/media/marlow/disk/ComfyUI",
        "https://ann:marlow@example.org/simple",
        "https://example.org/file?type=Model&token=marlow12",
        "Authorization: Bearer marlow123456",
        "{'api_key': 'marlow123'} --hf-token marlow123",
        f"it is {TOKEN}",
        r"\\MARLOW-NAS\models\a and \\nas\users\marlow\b".lower(),
        "Host: marlows-MacBook-Pro.local, marlow-pc",
        "/home/marlow/x on desktop-marlow and marlow.lan",
        "Cookie: a=1; session=marlow123",
    ],
)
def test_names_and_secrets_are_removed(text):
    assert "marlow" not in redact(text) and TOKEN not in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.fixture
def logged_in(monkeypatch):
    def log_in(name, folder=None):
        monkeypatch.setenv("LOGNAME", name)
        for variable in ("HOME", "USERPROFILE"):
            monkeypatch.setenv(variable, f"/people/{folder or name}")

    return log_in


@pytest.mark.parametrize("name", ["marlow", "Ann Marlow", "ann.marlow", "Marlow \u738b\u5c0f\u660e"])
@pytest.mark.parametrize(
    "text",
    [
        "/scratch/{} is full",
        "cannot use cache_{}: it is full",
        r"D:\ComfyUI-{}\main.py",
        r"(in D:\ComfyUI-{})",
        r"D:\AI for {} only\main.py",
        "/tmp/torchinductor_{}.",
        "/mnt/{}_models/a and /mnt/{}2/b",
    ],
)
def test_the_own_users_name_goes_from_any_path_in_any_spelling(logged_in, name, text):
    logged_in(name, folder="1042")
    for spelt in (name, name.upper(), name.replace(" ", "_"), name.replace(" ", "")):
        shown = redact(text.replace("{}", spelt))
        assert shown.replace("<name>", "<user>") == text.replace("{}", "<user>")
        assert redact(shown) == shown


def test_both_words_of_a_name_with_a_wide_space_go():
    name = "\u5c71\u7530\u3000\u592a\u90ce"
    text = rf"C:\Users\{name}\Temp\torchinductor_{name}\a"
    assert redact(text) == r"%USERPROFILE%\Temp\torchinductor_<user>\a"


def test_a_name_that_is_a_word_stays_in_a_sentence(logged_in):
    logged_in("max")
    text = "the max size of torch.max in /a/maximum.py, with max_tokens=4 and --max 3"
    assert redact(text) == text


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("folder", ["ComfyUI-marlow", "my marlow_env", "marlow2", "Marlow"])
def test_a_command_runs_wherever_the_name_stood(logged_in, tmp_path, folder):
    logged_in("marlow")
    (python := tmp_path / folder / "python").parent.mkdir()
    python.symlink_to("/bin/echo")
    command = json.loads(as_json(report_of(python=str(python))))["findings"][0]["fix"].split("\n")[1]
    # Without that, the name in pytest's own folder would be taken for this user's.
    for part in (part for part in python.parts if "pytest-of" in part):
        command = command.replace("pytest-of-$USER", part)
    ran = subprocess.check_output(["/bin/sh", "-c", command], env={"USER": "marlow"}, text=True)
    assert "marlow" not in command and ran == "-m pip uninstall -y xformers\n"


def test_what_is_not_private_stays():
    text = r"D:\ComfyUI\user\default tokenizer: ok, max_tokens=4096, "
    text += "/usr/lib/x86_64-pc-linux-gnu, task-12345678901234567"
    assert redact(text) == text


def test_json_keeps_its_shape_and_loses_a_name_everywhere():
    value = {"/home/marlow/a": [1, None, ("/data/marlow/b",)], "HF_TOKEN": "x"}
    assert redact(value) == {"$HOME/a": [1, None, ["/data/<user>/b"]], "HF_TOKEN": "<token>"}


@pytest.mark.parametrize("render", [as_text, as_json, as_markdown])
def test_every_form_is_redacted_and_free_of_escapes(render):
    found = report_of(f"/home/marlow/x {TOKEN} \x1b[2J\u202e", python="/home/marlow/v/bin/python").findings
    text = render(Report(found, {"Python": "/home/marlow/v"}, [("cache", "failed", "/home/marlow/c")]))
    assert not any(private in text for private in ("marlow", TOKEN, "\x1b", "\u202e"))


@pytest.mark.parametrize(
    ("shell", "python", "command"),
    [
        ("cmd", r"C:\Users\ann\v\python.exe", r'"%USERPROFILE%\v\python.exe" -m'),
        ("cmd", r"C:\Users\Ann Lee\v\python.exe", r'"%USERPROFILE%\v\python.exe" -m'),
        ("cmd", r"D:\ComfyUI-marlow\python.exe", r'"D:\ComfyUI-%USERNAME%\python.exe" -m'),
        ("powershell", r"D:\marlow_ai\python.exe", r'& "D:\${env:USERNAME}_ai\python.exe" -m'),
        ("powershell", r"C:\Users\ann\v\python.exe", r'& "$env:USERPROFILE\v\python.exe" -m'),
        ("powershell", r"C:\Users\Ann Lee\my v\python.exe", r'& "$env:USERPROFILE\my v\python.exe" -m'),
    ],
)
def test_a_redacted_command_is_still_for_its_shell(logged_in, shell, python, command):
    logged_in("marlow")
    report = report_of(python=python, shell=shell)
    assert f"    {command}" in as_text(report)
    assert python in as_text(report, private=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_redacted_command_runs(tmp_path):
    (tmp_path / "my v").mkdir()
    (tmp_path / "my v" / "python").symlink_to("/bin/echo")
    command = json.loads(as_json(report_of(python="/home/ann/my v/python")))["findings"][0]["fix"].split(
        "\n"
    )[1]
    ran = subprocess.check_output(["/bin/sh", "-c", command], env={"HOME": str(tmp_path)}, text=True)
    assert ran == "-m pip uninstall -y xformers\n"


def test_log_text_stays_text_in_markdown():
    found = report_of("```\n<img src=x> @everyone").findings
    text = as_markdown(Report(found, note="KeyError: <b>[a](b)</b>"))
    assert "````text\n```\n<img src=x> @everyone\n````" in text
    assert r"\<b\>\[a\](b)\</b\>" in text


def test_checks_that_passed_show_only_when_asked_for():
    report = Report(
        checks=[("torch", "ok", "2.9"), ("ptxas", "skipped", "no Triton"), ("gpu", "crashed", "")]
    )
    assert "torch" not in as_text(report) and "skipped ptxas: no Triton" in as_text(report)
    assert "torch: 2.9" in as_text(report, verbose=True)


def test_errors_come_first_and_alone_set_the_status():
    warning, error = (finding(name, "", Machine()) for name in ("nan-output", "ptxas-failed"))
    assert (exit_status(Report([warning])), exit_status(Report([warning, error]))) == (0, 1)
    assert json.loads(as_json(Report([warning, error])))["findings"][0]["id"] == "ptxas-failed"
