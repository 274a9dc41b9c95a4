"""Inputs that several nodes share. All are optional, so that an API prompt may leave them out."""

from collections.abc import Sequence

from comfy_api.latest import io

from ..isolation.lifecycle import ON_FAILURE


def choice(name: str, options: Sequence[str], tooltip: str) -> io.Combo.Input:
    """The first option is the default."""
    return io.Combo.Input(name, options=list(options), default=options[0], optional=True, tooltip=tooltip)


def on_failure(plain_path: str) -> io.Combo.Input:
    tooltip = f"fallback: finish the job with {plain_path}. stop: end the job with the cause and the fix."
    return choice("on_failure", ON_FAILURE, tooltip)
