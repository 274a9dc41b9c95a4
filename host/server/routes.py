"""The routes under /accelguard/. ComfyUI has no login, so none takes a path, a command or an interpreter."""

import asyncio
import contextlib
import functools
import json
import operator
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from aiohttp import web

from ...faults import InputError, with_ids
from ...store import jobs, settings
from ..jobs import prompts

MAX_LOG_BYTES = 2 * 2**20
MAX_OPTION_BYTES = 1024

_JSON, _BYTES = "application/json", "application/octet-stream"


class Route(NamedTuple):
    answer: str  # a method of `Page` or of a part of it, which is given the body's fields
    fields: Mapping[str, type] = {}
    slow: bool = False
    limit: int = MAX_OPTION_BYTES
    types: tuple[str, ...] = (_JSON,)


_SWITCHES = dict.fromkeys(settings.DEFAULTS, bool)
_COMPARISON = {"prompt": dict, "dry_run": bool, "name": str, "tab": str}
ROUTES = {
    ("GET", "state"): Route("state"),
    ("GET", "report"): Route("bug_report", slow=True),
    ("GET", "jobs"): Route("recorded_jobs", dict.fromkeys(("limit", *jobs.FILTERS), str)),
    ("GET", "jobs/{job}"): Route("recorded_job"),
    ("GET", "savings"): Route("savings", slow=True),
    ("POST", "resume"): Route("offers.resume", {"job": str}, slow=True),
    ("POST", "discard"): Route("offers.discard", {"job": str}, slow=True),
    ("GET", "cache"): Route("cache_size", slow=True),
    ("POST", "cache/clear"): Route("clear_cache", slow=True),
    ("GET", "setup"): Route("set_up", slow=True),
    ("POST", "check"): Route("start_check", {"probes": bool}, slow=True),
    ("POST", "cancel"): Route("checker.cancel"),
    ("POST", "forget"): Route("forget"),
    ("POST", "settings"): Route("change_settings", _SWITCHES),
    ("POST", "explain"): Route("explain_log", {"text": str}, True, MAX_LOG_BYTES, (_JSON, _BYTES)),
    ("POST", "compare"): Route("comparer.start", _COMPARISON, True, MAX_LOG_BYTES),
    ("GET", "compare"): Route("comparison"),
    ("POST", "compare/cancel"): Route("comparer.cancel"),
}


def register(server: Any) -> bool:
    """False if another copy of the pack came first. The later copy answers, since its nodes are used."""
    first = not hasattr(server, "accelguard_routes")
    # Threads of their own, so that a pile of logs delays neither the page's state nor ComfyUI's routes.
    quick, slow = ThreadPoolExecutor(1, "accelguard-state"), ThreadPoolExecutor(1, "accelguard-reports")
    server.accelguard_routes = {
        key: functools.partial(_reply, route, slow if route.slow else quick) for key, route in ROUTES.items()
    }

    async def handle(request: web.Request) -> web.Response:
        name = "jobs/{job}" if request.match_info else request.path.partition("/accelguard/")[2]
        key = request.method.replace("HEAD", "GET"), name
        response = await server.accelguard_routes[key](request)
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response

    if first:
        server.add_on_prompt_handler(prompts.on_queueing)
        for method, name in ROUTES:
            server.routes.route(method, f"/accelguard/{name}")(handle)
    return first


async def _reply(route: Route, threads: ThreadPoolExecutor, request: web.Request) -> web.Response:
    def answer(fields: dict[str, Any]) -> str:
        from .page import page  # It brings in all of diagnostics, which ComfyUI's start need not wait for.

        data = operator.attrgetter(route.answer)(page)(**fields)
        # A measurement that is not finite would be written as NaN, which no browser parses.
        return json.dumps(json.loads(json.dumps(with_ids(data)), parse_constant=lambda _: None))

    try:
        fields = await _fields(route, request) if request.method == "POST" else _query(route, request)
        return web.json_response(text=await asyncio.wrap_future(threads.submit(answer, fields)))
    except web.HTTPUnsupportedMediaType:
        status, reason = 415, f"The Content-Type must be {' or '.join(route.types)}."
    except web.HTTPRequestEntityTooLarge:
        status, reason = 413, f"The body may have at most {route.limit} bytes."
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        status, reason = 404, error.args[0]
    except InputError as error:
        status, reason = 400, error.args[0]
    return web.json_response(with_ids({"error": reason}), status=status)


def _query(route: Route, request: web.Request) -> dict[str, Any]:
    if route.fields and request.query.keys() - route.fields.keys():
        raise InputError(f"The query takes only: {', '.join(route.fields)}.")
    return {name: request.query[name] for name in route.fields if name in request.query} | dict(
        request.match_info
    )


async def _fields(route: Route, request: web.Request) -> dict[str, Any]:
    # Another site's form or script cannot send these types without the server's consent. aiohttp
    # takes a missing header for octet-stream, and that much a script can send.
    if "Content-Type" not in request.headers or request.content_type not in route.types:
        raise web.HTTPUnsupportedMediaType
    if (request.content_length or 0) > route.limit:
        raise web.HTTPRequestEntityTooLarge(route.limit, 0)
    body = await request.clone(client_max_size=route.limit).read()
    if request.content_type == _BYTES:
        return {"text": body}
    with contextlib.suppress(ValueError, RecursionError, AttributeError):
        fields = json.loads(body or b"{}")
        if all(type(value) is route.fields.get(name) for name, value in fields.items()):
            return fields
    known = ", ".join(f"{name} ({kind.__name__})" for name, kind in route.fields.items())
    raise InputError(f"The body must be a JSON object. Its fields: {known or 'none'}.")
