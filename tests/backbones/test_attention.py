"""The fast paths of attention against the literal softmax, in double precision."""

import pytest
import torch

from birt_engine.backbones import narrow_attention
from birt_engine.backbones.blocks import SelfAttention
from birt_engine.config.schema.model import Model

ROWS, TOKENS, WIDTH = 5, 9, 24


def attention_of(heads, bias=True):
    torch.manual_seed(0)
    return SelfAttention(Model(width=WIDTH, heads=heads, qkv_bias=bias)).eval()


def by_both_paths(attention, tokens, queried=TOKENS, noise=None):
    """The output and every gradient, by the fast path and by the literal one."""
    inputs = [tokens.requires_grad_(), *attention.parameters()]
    upstream = torch.randn(ROWS, queried, WIDTH, dtype=tokens.dtype)
    for fast in (True, False):
        attention.fast = fast
        output = attention(tokens, queried, noise)
        yield output, torch.autograd.grad(output, inputs, upstream)


@pytest.mark.parametrize("queried", [1, TOKENS])
@pytest.mark.parametrize("heads", [2, 6])
@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize(("bias", "noisy"), [(True, False), (True, True), (False, True)])
def test_a_fast_path_is_the_literal_softmax(monkeypatch, queried, heads, scale, bias, noisy):
    monkeypatch.setattr(narrow_attention, "_CACHED_SCORES", 4 * TOKENS**2)  # uneven chunks
    attention = attention_of(heads, bias).double()
    tokens = scale * torch.randn(ROWS, TOKENS, WIDTH, dtype=torch.float64)
    noise = torch.randn(2, heads, TOKENS, TOKENS, dtype=torch.float64) if noisy else None
    torch.testing.assert_close(*by_both_paths(attention, tokens, queried, noise))


@pytest.mark.parametrize("score", [-200, -95, -38, 38, 85, 200])
def test_scores_near_the_ends_of_float32_neither_overflow_nor_vanish(score):
    attention = attention_of(heads=6)
    attention.query.bias.data.fill_(1)
    attention.key_value.bias.data[:WIDTH] = score / 2
    tokens = 0.01 * torch.randn(ROWS, TOKENS, WIDTH)
    torch.testing.assert_close(*by_both_paths(attention, tokens), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("queried", [1, TOKENS])
def test_a_fast_path_takes_bf16_and_an_empty_batch(queried):
    attention, tokens = attention_of(heads=6), torch.randn(ROWS, TOKENS, WIDTH)
    assert attention(tokens[:0], queried, None).shape == (0, queried, WIDTH)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(*by_both_paths(attention, tokens, queried), rtol=0.1, atol=0.1)
