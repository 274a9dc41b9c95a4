"""Inputs on which the real kernels are wrong or raise when called bare."""

import torch

from .sage import inputs

INT8_ERROR = 0.03


def changed(change, **shape):
    return lambda: change(*inputs(**{"queries": 128, **shape}))


def padding_mask(q, k, v):
    return q, k, v, {"attn_mask": torch.arange(128).expand(1, 1, 1, -1) < 64}


def outlier(q, k, v):
    q[0, :, 5, 7] = 300
    return q, k, v, {}


def heads_last(tensor):
    return tensor.transpose(1, 2).contiguous().transpose(1, 2)


def plain(q, k, v):
    return q, k, v, {}


# name: inputs, and the repair that keeps them on the kernel
REPAIRED = {
    "plain": (changed(plain), "smooth-k"),
    "bfloat16": (changed(plain, dtype=torch.bfloat16), "smooth-k"),
    "float32": (changed(plain, dtype=torch.float32), "dtype"),
    "cogvideox": (changed(lambda q, k, v: (q.float(), k.float(), v.bfloat16(), {})), "dtype"),
    "half with bfloat16": (changed(lambda q, k, v: (q, k, v.bfloat16(), {})), "dtype"),
    "head size 40": (changed(plain, size=40), "head-size"),
    "head size 72": (changed(plain, size=72), "head-size"),
    "head size 100 and a scale": (changed(lambda *x: (*x, {"scale": 0.05}), size=100), "head-size"),
    "scale": (changed(lambda *x: (*x, {"scale": 0.02})), "smooth-k"),
    "causal": (changed(lambda *x: (*x, {"is_causal": True})), "smooth-k"),
    "large v": (changed(lambda q, k, v: (q * 0.01, k, v.abs() + 2000, {})), "v-range"),
    "v beyond float16": (changed(lambda q, k, v: (q, k, v * 1e7, {}), dtype=torch.float32), "v-range"),
    "tiny v": (changed(lambda q, k, v: (q, k, v * 1e-7, {}), dtype=torch.bfloat16), "v-range"),
    "biased k": (changed(lambda q, k, v: (q, k + 100 * (torch.arange(64) < 8), v, {})), "smooth-k"),
    "k is v": (changed(lambda q, k, v: (q, *[k + 3] * 2, {})), "smooth-k"),
    "expanded k": (changed(lambda q, k, v: (q, k[:, :1].expand_as(k), v, {})), "smooth-k"),
    "strided": (changed(lambda *x: (*(t.mT.contiguous().mT for t in x), {})), "strides"),
    "unaligned": (changed(lambda *x: (*(t[..., 1:] for t in x), {}), size=65), "strides"),
    "heads last": (changed(lambda *x: (*map(heads_last, x), {})), "smooth-k"),
    "grouped": (changed(lambda *x: (*x, {"enable_gqa": True}), heads=4, key_heads=2), "smooth-k"),
    "outlier in q": (changed(outlier), "conditioned"),
}
# name: inputs, and the reason for exact attention
DECLINED = {
    "77 keys": (changed(plain, keys=77), "key-count"),
    "257 keys": (changed(plain, queries=257), "key-count"),
    "padding mask": (changed(padding_mask), "mask"),
    "bias": (changed(lambda *x: (*x, {"attn_mask": torch.randn(128, 128).half()})), "mask"),
    "head size 160": (changed(plain, size=160), "head-size"),
    "float64": (changed(plain, dtype=torch.float64), "dtype"),
    "three dimensions": (changed(lambda *x: (*(t[0] for t in x), {})), "shape"),
    "narrow v": (changed(lambda q, k, v: (q, k, v[..., :32], {})), "shape"),
    "zero scale": (changed(lambda *x: (*x, {"scale": 0.0})), "scale"),
    "causal on other keys": (changed(lambda *x: (*x, {"is_causal": True}), keys=256), "causal"),
}


def with_outliers(q_factor=1, k_factor=1, token=0, **shape):
    q, k, v = inputs(**{"queries": 128, **shape})
    q[..., 3] *= q_factor
    k[..., 3] /= q_factor
    k[..., 9] *= k_factor
    q[..., 9] /= k_factor
    k[:, :, 5, 20] += token
    return q, k, v


OUTLIERS = {
    "a channel of q": {"q_factor": 100},
    "a channel of k": {"k_factor": 100},
    "both": {"q_factor": 60, "k_factor": 60},
    "a massive token": {"token": 500},
    "a padded head": {"k_factor": 100, "size": 72},
    "a head of 96": {"k_factor": 100, "size": 96},
    "grouped queries": {"q_factor": 100, "heads": 4, "key_heads": 2},
    "bfloat16": {"k_factor": 100, "dtype": torch.bfloat16},
}
