"""The routes under /accelguard/. ComfyUI has no login, so none takes a path, a command or an interpreter."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from aiohttp import web

from ...faults.messages import with_ids
from ..jobs import prompts

MAX_LOG_BYTES = 2 * 2**20
MAX_OPTION_BYTES = 1024

_JSON, _BYTES = "application/json", "application/octet-stream"
# Threads of their own, so that a pile of logs delays neither the page's state nor ComfyUI's routes.
_quick = ThreadPoolExecutor(1, "accelguard-state")
_slow = ThreadPoolExecutor(1, "accelguard-reports")


async def _state(request: web.Request) -> web.Response:
    return await _reply(_quick, "state")


async def _report(request: web.Request) -> web.Response:
    return await _reply(_slow, "bug_report")


async def _setup(request: web.Request) -> web.Response:
    return await _reply(_slow, "set_up")


async def _jobs(request: web.Request) -> web.Response:
    return await _reply(_slow, "recorded_jobs")


async def _check(request: web.Request) -> web.Response:
    options = _options(await _body(request, MAX_OPTION_BYTES, _JSON), probes=bool)
    return await _reply(_quick, "start_check", options.get("probes", True))


async def _cancel(request: web.Request) -> web.Response:
    _options(await _body(request, MAX_OPTION_BYTES, _JSON))
    return await _reply(_quick, "cancel_check")


async def _forget(request: web.Request) -> web.Response:
    _options(await _body(request, MAX_OPTION_BYTES, _JSON))
    return await _reply(_quick, "forget")


async def _settings(request: web.Request) -> web.Response:
    body = await _body(request, MAX_OPTION_BYTES, _JSON)
    switches = _options(body, shield=bool, attention=bool, compile=bool, vae=bool)
    return await _reply(_quick, "change_settings", switches)


async def _compare(request: web.Request) -> web.Response:
    options = _options(await _body(request, MAX_LOG_BYTES, _JSON), prompt=dict, dry_run=bool)
    return await _reply(_slow, "start_comparison", options.get("prompt"), options.get("dry_run", False))


async def _comparison(request: web.Request) -> web.Response:
    return await _reply(_quick, "comparison")


async def _cancel_comparison(request: web.Request) -> web.Response:
    _options(await _body(request, MAX_OPTION_BYTES, _JSON))
    return await _reply(_quick, "cancel_comparison")


async def _explain(request: web.Request) -> web.Response:
    body = await _body(request, MAX_LOG_BYTES, _JSON, _BYTES)
    log = body if request.content_type == _BYTES else _options(body, text=str).get("text", "")
    return await _reply(_slow, "explain_log", log)


_ROUTES = {
    ("GET", "state"): _state,
    ("GET", "report"): _report,
    ("GET", "jobs"): _jobs,
    ("GET", "setup"): _setup,
    ("POST", "check"): _check,
    ("POST", "cancel"): _cancel,
    ("POST", "forget"): _forget,
    ("POST", "settings"): _settings,
    ("POST", "explain"): _explain,
    ("POST", "compare"): _compare,
    ("GET", "compare"): _comparison,
    ("POST", "compare/cancel"): _cancel_comparison,
}


def register(server: Any) -> bool:
    """False if another copy of the pack came first. The later copy answers, since its nodes are used."""
    first = not hasattr(server, "accelguard_routes")
    server.accelguard_routes = _ROUTES
    if first:
        server.add_on_prompt_handler(prompts.take_tab)
        for method, name in _ROUTES:
            server.routes.route(method, f"/accelguard/{name}")(_handler(server, method, name))
    return first


def _handler(server: Any, method: str, name: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        response = await server.accelguard_routes[method, name](request)
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response

    return handle


async def _body(request: web.Request, limit: int, *types: str) -> bytes:
    # Another site's form or script cannot send these types without the server's consent. aiohttp
    # takes a missing header for octet-stream, and that much a script can send.
    if "Content-Type" not in request.headers or request.content_type not in types:
        raise web.HTTPUnsupportedMediaType(**_why(f"The Content-Type must be {' or '.join(types)}."))
    too_large = web.HTTPRequestEntityTooLarge(limit, 0, **_why(f"The body may have at most {limit} bytes."))
    if (request.content_length or 0) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.content.iter_chunked(2**16):
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _options(body: bytes, **allowed: type) -> dict[str, Any]:
    try:
        options = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        options = None
    if not isinstance(options, dict) or any(type(v) is not allowed.get(k) for k, v in options.items()):
        fields = ", ".join(f"{name} ({kind.__name__})" for name, kind in allowed.items())
        raise web.HTTPBadRequest(**_why(f"The body must be a JSON object. Its fields: {fields or 'none'}."))
    return options


def _why(reason: str) -> dict[str, Any]:
    return {"text": json.dumps(with_ids({"error": reason})), "content_type": _JSON}


async def _reply(threads: Executor, name: str, *arguments: Any) -> web.Response:
    def answer() -> str:
        from . import page  # It brings in all of diagnostics, which ComfyUI's start need not wait for.

        try:
            data = getattr(page, name)(*arguments)
        except page.RefusedError as error:
            raise web.HTTPBadRequest(**_why(error.args[0])) from error
        # A measurement that is not finite would be written as NaN, which no browser parses.
        return json.dumps(json.loads(json.dumps(with_ids(data)), parse_constant=lambda _: None))

    return web.json_response(text=await asyncio.get_running_loop().run_in_executor(threads, answer))
