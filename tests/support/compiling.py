"""Small models for the compile tests, and faults induced inside real Inductor."""

import contextlib
import time

import pytest
import torch
from torch import nn

from accelguard.runtime import background

needs_a_child = pytest.mark.skipif(torch.__version__ < "2.10", reason="this torch cannot send a graph")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 16)

    def forward(self, x, options=None):
        for patch in (options or {}).get("patches", ()):
            x = patch(x)
        return x + torch.sin(self.linear(x))


class Other(Block):
    def forward(self, x, options=None):
        return x * torch.cos(self.linear(x))


class InPlace(Block):
    """Changes its input in each of two graphs, as Flux's blocks do round an attention that breaks."""

    def forward(self, x, options=None):
        x += torch.sin(self.linear(x))
        torch._dynamo.graph_break()
        x += torch.cos(self.linear(x))
        return x


class Stack(nn.Module):
    def __init__(self, *kinds, count=3):
        super().__init__()
        torch.manual_seed(0)
        self.anything = nn.ModuleList(kind() for kind in kinds or (Block,) for _ in range(count))

    def forward(self, x, options=None):
        for block in self.anything:
            x = block(x, options)
        return x


def unseen():
    """A kind of block whose graph is in no cache."""
    factor = 1 + time.time() % 1

    class Scaled(Block):
        def forward(self, x, options=None):
            return x + self.linear(x).tanh() * factor

    return Scaled


def tokens(count=8, batch=2):
    return torch.randn(batch, count, 16, generator=torch.Generator().manual_seed(count))


def agrees(guarded, x=None, *args):
    """The result, and what became of the input, are eager's."""
    x = tokens() if x is None else x
    ours, theirs = x.clone(), x.clone()
    torch.testing.assert_close(guarded(ours, *args), guarded.module(theirs, *args), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    return True


def figures(guarded):
    return guarded.status().figures


def all_compiled(guarded):
    """The fallback gives right results too, so a test of compiled code has to ask."""
    status = guarded.status()
    assert status.state == "working" and status.figures["compiled_blocks"] == status.figures["blocks"], status
    return True


def wait_for_background():
    for task in background.unfinished():
        assert task.done.wait(300)


def faults(guarded):
    return [found.id for found in guarded.status().findings]


@contextlib.contextmanager
def on_operator(operator, act):
    """Call `act(node)` from a pass of real Inductor, for each graph that holds the operator."""
    import torch._inductor.config

    def visit(graph):
        for node in graph.find_nodes(op="call_function", target=operator):
            act(node)

    with torch._inductor.config.patch(post_grad_custom_post_pass=visit):
        yield


def tool(path, version, body):
    """A program that tells its version, and otherwise runs the shell script `body`."""
    path.write_text(f'#!/bin/sh\ncase "$*" in *--version*|-v) echo "{version}"; exit 0;; esac\n{body}\n')
    path.chmod(0o755)
    return str(path)


def raising(error):
    def act(node):
        raise error

    return act
