"""One call of a ComfyUI VAE, in the terms of the guard's `VAECall`."""

import copy
from typing import Any

import torch

from ...runtime.host import CHILD_BYTES
from ...vae import ladder
from ...vae.call import Plan, Shape, is_finite
from .. import memory
from .copies import Copies, skeleton

_SMALL_PIXELS = 64
_TILE_FRAMES, _OVERLAP_FRAMES = 64, 8  # as in the stock tiled nodes


class ComfyCall:
    def __init__(
        self, vae: Any, method: str, source: torch.Tensor, options: dict[str, Any], copies: Copies
    ) -> None:
        self.vae, self.method, self.source, self.options, self.copies = vae, method, source, options, copies
        self.direction = method.removesuffix("_tiled")
        self.model, self.device, self.dtype = vae.first_stage_model, torch.device(vae.device), vae.vae_dtype
        self._decodes = self.direction == "decode"
        self._whole = self._model_input(torch.empty(source.shape, device="meta"))
        self._pictures = vae.latent_dim in (2, 3) and getattr(vae, "extra_1d_channel", None) is None
        self._ratio = vae.spacial_compression_decode() if self._decodes else vae.spacial_compression_encode()
        # Pixels in one step along the input's side.
        self._unit = int(self._ratio) if self._decodes else 1
        # The tiled methods take no `vae_options`, and those must not be dropped.
        tileable = self._pictures and len(self._whole) >= 4 and not options.get("vae_options")
        self.side = max(self.shape(0)[-2:]) * self._unit if tileable else 0

    def shape(self, tile: int) -> Shape:
        if not (tile or self.method.endswith("_tiled")) or not self._pictures or len(self._whole) < 4:
            return self._whole
        options = self._tiling(tile) if tile else self.options
        limits = [options.get(name) for name in ("tile_t", "tile_y", "tile_x")][2 - len(self._whole) :]
        sizes = (min(size, limit or size) for size, limit in zip(self._whole[2:], limits, strict=False))
        return (1, self._whole[1], *sizes)

    def small_shapes(self) -> list[Shape]:
        vae = self.vae
        if not self._pictures:
            length = 16 if self._decodes else 16 * int(self._ratio)
            return [(1, *self._whole[1:-1], min(self._whole[-1], length))]
        side = max(4, _SMALL_PIXELS // int(self._ratio)) * (1 if self._decodes else int(self._ratio))
        channels = vae.latent_channels if self._decodes else vae.output_channels
        if vae.latent_dim == 2:
            return [(1, channels, side, side)]
        # A video VAE runs other kernels for one frame than for several.
        frames = 3 if self._decodes else 1 + 2 * (vae.temporal_compression_decode() or 1)
        return [(1, channels, count, side, side) for count in (1, frames)]

    def skeleton(self, dtype: torch.dtype) -> torch.nn.Module:
        return skeleton(self.model, dtype)

    def make_room(self, shape: Shape | None) -> None:
        estimate = self.vae.memory_used_decode if self._decodes else self.vae.memory_used_encode
        memory.make_room(self.device, CHILD_BYTES + (estimate(shape, torch.float32) if shape else 0))

    def run(self, plan: Plan) -> tuple[Any, bool]:
        vae, usual, finite = copy.copy(self.vae), ladder.native(self), []
        if (plan.mode.device, plan.mode.dtype) != (usual.device, usual.dtype):
            self.copies.fit(vae, torch.device(plan.mode.device))
        clamp = vae.process_output

        def checked(image: torch.Tensor) -> torch.Tensor:
            finite.append(is_finite(image))  # The clamp would turn infinity into white.
            return clamp(image)

        vae.process_output = checked
        if plan.tile:
            source = (
                self.source[:, :, 0] if self._decodes and self.source.ndim > len(self._whole) else self.source
            )
            result = getattr(vae, f"{self.direction}_tiled")(source, **self._tiling(plan.tile))
        else:
            result = getattr(vae, self.method)(self.source, **self.options)
        return result, all(finite) if finite else is_finite(result)

    def _model_input(self, source: torch.Tensor) -> Shape:
        """What the stock methods make of their argument before the model sees it."""
        vae = self.vae
        if self.method == "decode" and vae.latent_dim == 2 and source.ndim == 5:
            source = source[:, :, 0]
        if not self._decodes:
            source = vae.vae_encode_crop_pixels(source).movedim(-1, 1)
            if vae.latent_dim == 3 and source.ndim < 5:
                stills = getattr(vae, "not_video", False)
                source = source.unsqueeze(2) if stills else source.movedim(1, 0).unsqueeze(0)
        return tuple(source.shape)

    def _tiling(self, tile: int) -> dict[str, Any]:
        """Arguments of the tiled method. Frames are split as the caller asked, if it did."""
        size = max(4, tile // self._unit if self._decodes else tile // int(self._ratio))
        scale = 1 if self._decodes else int(self._ratio)
        options = {"tile_x": size * scale, "tile_y": size * scale, "overlap": size // 4 * scale}
        if len(self._whole) == 5 and (stride := self.vae.temporal_compression_decode()):
            stride = stride if self._decodes else 1
            options["tile_t"] = self.options.get("tile_t") or max(2, _TILE_FRAMES // stride)
            options["overlap_t"] = self.options.get("overlap_t") or max(1, _OVERLAP_FRAMES // stride)
        return options
