"""What a machine may lack, and the promises that go untested without it. It is a plugin of pytest."""

import os

import pytest

_LACKS = "this machine lacks "
NEEDS = {
    "ComfyUI": "that jobs finish right, with every node, switch and route, and all that the page shows",
    "ComfyUI 0.3.64": "that the pack works in the oldest ComfyUI",
    "other packs": "that KJNodes, CogVideoXWrapper and GGUF run as they did, and that no wrong result of "
    "theirs finishes",
    "Chromium": "that the page tells the user what ran, what did not, and why",
    "the newest frontend": "that the page works beyond the frontend that ComfyUI pins",
    "the kernels' releases": "that the real kernels are guarded",
    "Sage 2's source": "that Sage 2's named kernels are guarded",
    "the model hub": "that no healthy layer of a trained model is refused",
    "Wine": "that the doctor and the set-up script work on Windows",
    "a GPU": "any speed, and the values that CUDA kernels give",
}


def lacks(need, remedy):
    """The only way for a test of ComfyUI, the packs or the browser to be skipped."""
    assert need in NEEDS
    pytest.skip(f"{_LACKS}{need}: {remedy}")


def _lacked(report):
    return next((need for need in NEEDS if f"{_LACKS}{need}:" in str(report.longrepr)), None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    needs_a_host = item.get_closest_marker("host") or item.get_closest_marker("browser")
    # On Windows, some of them cannot induce their fault.
    if report.skipped and needs_a_host and not _lacked(report) and os.name != "nt":
        report.outcome, report.longrepr = "failed", f"Skipped, though nothing is missing: {report.longrepr}"
    return report


def pytest_unconfigure(config):
    """After pytest's own summary, so that it is the last thing to be read."""
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    lacked = [_lacked(report) for report in terminal.stats.get("skipped", ())] if terminal else []
    if any(lacked):
        terminal.section("Promises that were not tested")
    for need in (need for need in NEEDS if need in lacked):
        terminal.line(f"Without {need} ({lacked.count(need)} tests): {NEEDS[need]}.")
