"""Rules of the layout that keep the pack loadable from any folder, and without ComfyUI."""

import ast
import graphlib

import pytest

from support.comfy import PACK

# A package may import those of a lower rank.
LAYERS = [
    "faults",
    "store",
    "runtime",
    "attention compile vae",
    "diagnostics demo shield",
    "host commands",
    "nodes",
]
RANKS = {package: rank for rank, layer in enumerate(LAYERS) for package in layer.split()}
HOST = {"comfy", "comfy_api", "comfy_execution", "execution", "folder_paths", "server"}


@pytest.mark.parametrize("package", RANKS)
def test_imports_go_one_way(package):
    wrong = []
    for path in (PACK / package).rglob("*.py"):
        depth = len(path.relative_to(PACK).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, (ast.Import, ast.ImportFrom)):
                continue
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for top in {
                name.split(".")[0] for name in ([module] if module else (a.name for a in node.names))
            }:
                upward = level == depth and top != package and RANKS.get(top, -1) >= RANKS[package]
                absolute = level == 0 and (
                    top == "accelguard" or (top in HOST and package not in ("nodes", "host"))
                )
                if upward or absolute:
                    wrong.append(f"{path.relative_to(PACK)}:{node.lineno} imports {top}")
    assert wrong == []


def _module(path):
    return ".".join(path.relative_to(PACK).with_suffix("").parts).removesuffix(".__init__")


def _at_run_time(node):
    """Imports inside functions count too, since that is how a circle is usually hidden."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _at_run_time(child)


def test_no_modules_import_each_other_in_a_circle():
    files = {_module(path): path for package in RANKS for path in (PACK / package).rglob("*.py")}
    needs = {name: set() for name in files}
    for name, path in files.items():
        for node in _at_run_time(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = [*path.relative_to(PACK).parts[: -node.level], *filter(None, [node.module])]
                for alias in node.names:
                    whole = ".".join([*base, alias.name])
                    needs[name].add(whole if whole in files else ".".join(base))
    assert needs["attention.guard"] >= {"attention.dispatch", "runtime.host"}
    graphlib.TopologicalSorter(needs).prepare()
    by_folder = {}
    for name, needed in needs.items():
        by_folder.setdefault(_folder(name), set()).update(set(map(_folder, needed)) - {_folder(name)})
    assert "host.jobs" in by_folder["host.compare"]
    graphlib.TopologicalSorter(by_folder).prepare()


def _folder(module):
    """Such as `host.compare`. A file directly in a package stands for itself."""
    return ".".join(module.split(".")[:2])


def _patches(source):
    """The lines that assign to something that was imported from ComfyUI."""
    nodes, theirs = list(ast.walk(ast.parse(source))), set()
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)) and not getattr(node, "level", 0):
            for alias in node.names:
                if (getattr(node, "module", None) or alias.name).split(".")[0] in {*HOST, "nodes"}:
                    theirs.add(alias.asname or alias.name.split(".")[0])
    changed = [n.value for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
    changed += [n.args[0] for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == "setattr"]
    return [node.lineno for node in changed if ast.unparse(node).split(".")[0] in theirs]


def test_comfyui_is_patched_only_through_the_table_of_patches():
    assert _patches("import comfy.sd\ncomfy.sd.VAE.decode = 1\nsetattr(comfy.sd.VAE, 'encode', 1)") == [2, 3]
    files = [*(PACK / "host").rglob("*.py"), *(PACK / "nodes").rglob("*.py")]
    assert {path: lines for path in files if (lines := _patches(path.read_text(encoding="utf-8")))} == {}
