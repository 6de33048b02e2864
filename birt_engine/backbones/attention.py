"""softmax(QKᵀ / √d) V as it is written, and as one fused kernel.

Both take (batch, heads, tokens, head size). There may be fewer queries than keys.
"""

import torch.nn.functional as F
from torch import Tensor


def attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    scores: Tensor = queries * queries.shape[-1] ** -0.5 @ keys.mT
    return scores.softmax(dim=-1)


def fast_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.is_cuda:
        return F.scaled_dot_product_attention(queries, keys, values)
    return attention_weights(queries, keys) @ values
