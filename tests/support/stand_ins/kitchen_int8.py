"""A stand-in for Kitchen's INT8 attention, which has no CPU path. It refuses rows as the real one does."""

import cuda_kernel

before_second_stage = []


def prequantize_int8_attention(q, k, v, *, scale=None, attn_mask=None):
    if any(number % 4 for x in (q, k) for number in (x.storage_offset(), *x.stride()[:3])):
        raise RuntimeError(
            "quant_qk_per_thread_int8: Q/K base pointers and B/H/N strides must preserve 4-element alignment"
        )
    return [x.transpose(1, 2).clone() for x in (q, k, v)], scale, attn_mask


def int8_attention_from_prequantized(quantized):
    for look in before_second_stage:
        look()
    tensors, scale, mask = quantized
    return cuda_kernel.attend(*tensors, scale, mask=mask).transpose(1, 2)


def int8_attention(q, k, v, *, scale=None, attn_mask=None):
    return int8_attention_from_prequantized(
        prequantize_int8_attention(q, k, v, scale=scale, attn_mask=attn_mask)
    )


def int8_attention_is_available(device=None):
    return True


def put_into(kitchen):
    vars(kitchen).update({name: value for name, value in globals().items() if "int8_attention" in name})
    kitchen.sol_attn_is_available = lambda device=None, head_dim=128: True  # Its reference runs anywhere.
