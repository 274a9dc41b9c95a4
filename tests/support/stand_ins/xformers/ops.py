import cuda_kernel


def memory_efficient_attention(
    query, key, value, attn_bias=None, p=0.0, scale=None, *, op=None, output_dtype=None
):
    return cuda_kernel.attend(query, key, value, scale, mask=attn_bias)
