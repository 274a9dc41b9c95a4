import pytest

from support import browser
from support.comfy import sage_release


@pytest.fixture(scope="package")
def chromium():
    with browser.chromium() as started:
        yield started


@pytest.fixture(scope="package", params=["pinned", "newest"])
def frontend(request):
    return ["--front-end-root", str(browser.newest_frontend())] if request.param == "newest" else []


@pytest.fixture(scope="package")
def server(chromium, frontend, tmp_path_factory):
    """A ComfyUI with real SageAttention, and no C++ compiler."""
    with browser.FixedPortComfy(
        tmp_path_factory.mktemp("comfy"),
        env={"CXX": "/nonexistent", "TRITON_INTERPRET": "1"},
        path=[sage_release("1.0.6")],
        packs=[browser.PAGE_NODES],
        args=frontend,
    ) as started:
        yield started


@pytest.fixture(scope="package")
def shared_page(chromium, server):
    page = browser.Page(chromium, server.url)
    yield page
    page.context.close()


@pytest.fixture
def page(shared_page):
    """Loading the frontend takes seconds, so tests share a page and each starts it afresh."""
    shared_page.reset()
    yield shared_page
    assert shared_page.errors == []


@pytest.fixture(scope="module")
def own_tab(chromium, comfy):
    made = browser.Page(chromium, comfy.url)
    yield made
    made.context.close()


@pytest.fixture
def own_page(own_tab):
    """For a module with a `comfy` of its own, which its tests may kill."""
    own_tab.reset()
    own_tab.open_panel()
    yield own_tab
    assert [error for error in own_tab.errors if "ERR_CONNECTION" not in error] == []
