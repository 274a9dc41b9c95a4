"""A small transformer whose attention has the awkward habits of real ones."""

from collections.abc import Callable

from torch import Tensor, nn

WIDTH, HEADS, BLOCKS = 80, 2, 4  # a head size of 40, as in SD 1.5


class Attention(nn.Module):
    def __init__(self, attend: Callable[..., Tensor]) -> None:
        super().__init__()
        self.attend = attend
        self.query, self.pair, self.out = (nn.Linear(WIDTH, size) for size in (WIDTH, 2 * WIDTH, WIDTH))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        q, k, v = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in (self.query(x), *self.pair(context).chunk(2, -1))
        )
        return self.out(self.attend(q, k, v, scale=0.5).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, attend: Callable[..., Tensor]) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.own, self.cross = Attention(attend), Attention(attend)
        self.mix = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor, prompt: Tensor) -> Tensor:
        normed = self.norm(x)
        x = x + self.own(normed, normed)
        x = x + self.cross(self.norm(x), prompt)
        return x + self.mix(self.norm(x))


class Transformer(nn.Module):
    def __init__(self, attend: Callable[..., Tensor]) -> None:
        super().__init__()
        self.time = nn.Linear(1, WIDTH)
        self.blocks = nn.ModuleList(Block(attend) for _ in range(BLOCKS))
        self.head = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, time: Tensor, prompt: Tensor) -> Tensor:
        x = x + self.time(time)
        for block in self.blocks:
            x = block(x, prompt)
        return self.head(x)
