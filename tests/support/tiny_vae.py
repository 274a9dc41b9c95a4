"""A plain torch VAE as a job for the guard. As a script, it decodes once: `tiny_vae.py SIDE`."""

import json
import runpy
import sys
from pathlib import Path

import torch

if __name__ == "__main__":  # this checkout, and not one that is installed
    runpy.run_path(str(Path(__file__).parents[2] / "__main__.py"))["load_pack"]()

from accelguard.runtime.host import Host
from accelguard.vae.call import is_finite
from accelguard.vae.copying import copy_of
from accelguard.vae.guard import VAEGuard


class TinyVAE(torch.nn.Module):
    """No layer looks sideways, so tiles need no overlap."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.encoder = torch.nn.Conv3d(3, 4, (3, 1, 1), padding=(1, 0, 0), padding_mode="replicate")
        self.decoder = torch.nn.Sequential(torch.nn.Conv3d(4, 3, 1), torch.nn.SiLU())

    def encode(self, pixels):
        return self.encoder(pixels)

    def decode(self, latent):
        return self.decoder(latent)


class Decode:
    direction, device, dtype = "decode", torch.device("cpu"), torch.float16

    def __init__(self, side=16, channels=4, model=None):
        self.model, self.side, self.ran = (model or TinyVAE()).half(), side, []
        self.source = torch.randn(1, channels, 1, 8, side, generator=torch.Generator().manual_seed(1))

    def shape(self, tile):
        return (*self.source.shape[:-1], tile or self.side)

    def small_shapes(self):
        return [(1, 4, 1, 8, 8)]

    def skeleton(self, dtype):
        return copy_of(self.model, lambda tensor: tensor.to("meta", dtype))

    def run(self, plan):
        self.ran.append(plan.step)
        dtype = getattr(torch, plan.mode.dtype)
        model = copy_of(self.model, lambda tensor: tensor.to(dtype))
        tiles = self.source.to(dtype).split(plan.tile or self.side, -1)
        result = torch.cat([model.decode(tile) for tile in tiles], -1).float()
        return result, is_finite(result)


def guarded(job, **options):
    """The result and the guard's last status."""
    statuses = []
    result = VAEGuard(**options, host=Host(statuses.append)).serve(job)
    return result, statuses[-1]


if __name__ == "__main__":
    print(json.dumps(guarded(Decode(int(sys.argv[1])))[1].figures["decode"]))
