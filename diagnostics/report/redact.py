"""Take user names, home folders and tokens out of a report before it is shared."""

import contextlib
import getpass
import os
import re
from collections.abc import Iterable
from typing import Any

from ...faults import rewritten
from ...runtime.user_text import strings_in

_SLASH = r"(?:\\{1,4}|/)"
_GAP = r"[ \u3000]"
_PART = r"[^\\/\s\"<>|:*?,;]"
# A Windows name may hold spaces and an apostrophe, but only a following separator says where it ends.
_WORDS = rf"{_PART}{{1,64}}(?:{_GAP}{_PART}{{1,64}}){{0,3}}"
_NAME = rf"(?P<name>{_WORDS}(?=[\\/\"])|[^\\/\s\"'<>|:*?,;)\]`]{{1,64}})"
_WINDOWS_HOME = re.compile(
    rf"(?:\b[a-z]:|(?P<mount>(?:/mnt|(?<![\w.]))/[a-z])){_SLASH}"
    rf"(?:Users|Documents and Settings){_SLASH}{_NAME}",
    re.I,
)
_POSIX_HOME = re.compile(
    r"(?:/var|/export)?/(?:home|Users)/(?P<name>[^\\/\s\"'<>|:,;)\]`$#]{1,64})|(?<![\w.])/root(?![\w.-])"
)
_NAMED = re.compile(
    r"(torchinductor_|pytest-of-|/run/media/|(?<![\w.])/media/|\\home\\{1,2})"
    r"(?!\$[({A-Z]|%[A-Z]+%|\*)"  # What a shell fills in is no name, and the pack's own commands have it.
    rf"(?P<name>{_PART}{{1,64}}(?:{_GAP}\w[\w.'\u2019-]{{0,63}}){{1,3}}(?=[\\/\"]|'(?!\w))"
    rf"|[^\\/\s\"'<>]{{1,64}}(?<![.,:;)]))"
)
_COMPUTER = r"(?:[-_.](?:pc|desktop|laptop|macbook|imac|mac|mbp|workstation|nas|server|local|lan)\b)"
_OWNED_HOST = re.compile(
    r"(?i)(?<![\w<-])[a-z]{2,30}(?=-(?:pc|laptop|macbook|imac|mbp)\b)(?!-pc-(?:linux|windows))"
)
# A network share: the computer's name, and a home folder on it.
_SHARE = re.compile(
    r"(?<![^\s'\"(=])(\\{2,4})(?!wsl)[\w.\ue000-]{1,64}(?=\\)"
    rf"(?:({_SLASH}(?:[a-z]\${_SLASH})?(?:users|homes?){_SLASH}){_PART}{{1,64}})?",
    re.I,
)
_SECRETS = (
    re.compile(r"()\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abps]-|r8_|rpa_|AIza)[\w-]{16,}"),
    re.compile(r"()\b(?:comfyui-[0-9a-f]{32,}|AKIA[0-9A-Z]{16})"),
    re.compile(r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+"),
    re.compile(r"(\b(?:Set-)?Cookie[\"']?\s?[:=] ?[\"']?)(?! ?<token>)[^\n\"']{4,}", re.I),
    re.compile(r"(://)[^/\s@]{1,300}(?=@)"),
    re.compile(r"(\bBearer |\bAuthorization[\"']?: [\"']?(?:Basic|Token) )[\w.~+/=-]{8,}", re.I),
    re.compile(
        r"((?:token|secret|password|passwd|signature|credential|(?:api|access|secret)[_-]?key|[?&](?:key|sig)"
        r"|_comfy_org)[\"']?(?:=|: ?| = )[\"']?|--[\w-]{0,20}(?:token|password|api-key) )[^\s\"'&,;<]{4,}",
        re.I,
    ),
)
# Replacing these wherever they stand would garble paths and hide nobody.
_COMMON_NAMES = frozenset(
    {"user", "users", "root", "admin", "administrator", "public", "default", "owner", "home", "app", "lib"}
    | {"comfy", "comfyui", "python", "torch", "triton", "cuda", "nvidia", "temp", "tmp", "venv", "bin"}
)
_TO_RUN = ("fix", "command", "notes")  # keys of JSON whose paths the user must be able to follow
_MARK = "\ue000"  # stands for a known name while the patterns run, as one word


def redact(value: Any, to_run: bool = False) -> Any:
    """A text or a JSON value, with home folders as variables, names as <user> and secrets as <token>.

    A name seen in one text is removed from all. Another spelling of it becomes <name>. No shell can fill
    that in, so `to_run` keeps it.
    """
    names = _names(strings_in(value, keys=True))

    def walk(item: Any, key: str = "") -> Any:
        if isinstance(item, str):
            secret = item and re.search(r"(?i)(token|secret|password|api_?key|cookie)$", key)
            runs = to_run or key in _TO_RUN
            return "<token>" if secret else rewritten(item, lambda text: _redact(text, names, runs))
        if isinstance(item, dict):
            return {walk(name): walk(inner, str(name)) for name, inner in item.items()}
        return [walk(inner, key) for inner in item] if isinstance(item, (list, tuple)) else item

    return walk(value)


def without_secrets(text: str) -> str:
    for pattern in _SECRETS:
        text = pattern.sub(r"\1<token>", text)
    return text


def _redact(text: str, names: dict[str, bool], to_run: bool) -> str:
    def hidden(found: re.Match[str]) -> str:
        windows = re.search(r"\\|\b[A-Za-z]:/", found.string)  # where case does not matter
        exact = names[name] and (found[0] == name or (windows and found[0].lower() == name.lower()))
        if not _names_someone(found) or (to_run and not exact):
            return found[0]
        return _MARK if exact else _MARK * 2

    text = without_secrets(text)
    home = os.path.expanduser("~").rstrip("\\/")
    if len(home) > 4:  # this machine's own may be anywhere, such as /data/people/ann
        variable = "%USERPROFILE%" if os.name == "nt" else "$HOME"
        text = re.sub(rf"(?<![\w.]){re.escape(home)}(?![\w.-])", variable, text)
    for name in names:
        spellings = r"(?:[ _.-]|%20)?".join(map(re.escape, re.findall(r"[^ _.-]+", name)))
        text = re.sub(rf"(?i)(?<![a-z]){spellings}(?:(?='?s{_COMPUTER})|(?![a-z]))", hidden, text)
    text = _WINDOWS_HOME.sub(
        lambda home: f"{home['mount']}/Users/<user>" if home["mount"] else "%USERPROFILE%", text
    )
    text = _POSIX_HOME.sub("$HOME", text)
    text = _SHARE.sub(_without_owner, text)
    text = _OWNED_HOST.sub("<user>", text)
    return _NAMED.sub(r"\1<user>", text).replace(_MARK * 2, "<name>").replace(_MARK, "<user>")


def _names_someone(found: re.Match[str]) -> bool:
    """Only as part of a path, a folder's name or an address: "max" must not change a sentence."""
    before, after = found.string[max(0, found.start() - 80) : found.start()], found.string[found.end() :][:80]
    return bool(
        " " in found[0]
        or re.search(r"(?:[\\/][^\s\\/]*|_|\w-)$", before)
        or re.match(rf"(?i)[\w.-]*[\\/]|@|'?s?{_COMPUTER}", after)
        or (re.search(r"[\\/][\w .()-]*$", before) and re.match(r"[\w .'()-]*[\\/]", after))
    )


def _without_owner(share: re.Match[str]) -> str:
    return f"{share[1]}<computer>{share[2]}<user>" if share[2] else f"{share[1]}<computer>"


def _names(texts: Iterable[str]) -> dict[str, bool]:
    """Each name, the longest first, and whether it is a login, which a shell can fill in."""
    patterns = (_WINDOWS_HOME, _POSIX_HOME, _NAMED)
    found = {seen["name"] or "": True for text in texts for one in patterns for seen in one.finditer(text)}
    found[os.path.basename(os.path.expanduser("~"))] = False
    with contextlib.suppress(ImportError, KeyError, OSError):
        found[getpass.getuser()] = True
    # Words that only follow a name in a sentence are in lower case.
    words = {word: False for name in found for word in name.split() if len(word) > 2 and not word.islower()}
    names = [
        name for name in words | found if re.search(r"[^\W_]{2}", name) and name.lower() not in _COMMON_NAMES
    ]
    return {name: found.get(name, False) for name in sorted(names, key=lambda name: (-len(name), name))[:20]}
