import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from birt_engine.config.schema.memory import CODEC_FILES, Memory
from birt_engine.memory.codecs import codec_for


def random_tokens(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def fitted(name, tokens, codes=4):
    codec = codec_for(Memory(codec=name, codes=codes))
    codec.fit(tokens)
    return codec


@pytest.mark.parametrize("name", CODEC_FILES)
@given(rows=st.integers(1, 3), width=st.integers(1, 9), codes=st.integers(1, 10))
def test_a_codec_takes_the_bytes_that_it_declares(name, rows, width, codes):
    tokens = random_tokens(rows, 1, width)
    codec = fitted(name, tokens, codes)
    encoded = codec.encode(tokens)
    assert encoded.nbytes == rows * codec.row_bytes(1, width)
    assert sum(book.nbytes for book in codec.books.values()) == codec.book_bytes(1, width)
    if name != "transform":  # so few tokens are each an entry of the product's books
        torch.testing.assert_close(codec.decode(encoded), tokens, atol=0.02, rtol=0)


def test_eight_bits_are_within_half_a_level_on_any_scale():
    tokens = random_tokens(5, 4, 33) * torch.tensor([0.01, 1, 10, 1000])[:, None]
    codec = fitted("int8", tokens)
    level = (tokens.amax(2, keepdim=True) - tokens.amin(2, keepdim=True)) / 255
    assert ((codec.decode(codec.encode(tokens)) - tokens).abs() <= 0.501 * level).all()


@given(rows=st.integers(0, 3), count=st.integers(2, 9), width=st.integers(1, 5))
def test_four_bits_are_within_half_a_level_of_each_channel(rows, count, width):
    tokens = (random_tokens(rows, count, width) * 10 ** torch.arange(width) / 100).half().float()
    codec = codec_for(Memory(codec="int4"))
    codes = codec.encode(tokens)
    decoded, others = codec.decode(codes), tokens[:, 1:]
    assert codes.nbytes == rows * codec.row_bytes(count, width)
    assert torch.equal(decoded, codec.rounded(tokens))
    assert torch.equal(decoded[:, 0], tokens[:, 0])
    level = (others.amax(1, keepdim=True) - others.amin(1, keepdim=True)) / 15
    assert ((decoded - tokens).abs() <= 0.501 * level).all()


def test_a_row_of_four_bits_depends_on_its_image_alone_and_can_be_stored_again():
    tokens = random_tokens(20, 65, 385)
    codec = fitted("int4", tokens)
    codes = codec.encode(tokens)
    assert torch.equal(fitted("int4", 9 * tokens).encode(tokens[7:8]), codes[7:8])
    assert torch.equal(codec.encode(codec.decode(codes)), codes)
    assert 2640 * codes[0].nbytes < 40e6


@pytest.mark.parametrize("name", CODEC_FILES)
@pytest.mark.parametrize("value", [0.0, 1e6])
def test_constant_and_huge_tokens_stay_finite(name, value):
    tokens = torch.full((2, 3, 8), value)
    codec = fitted(name, tokens)
    assert codec.decode(codec.encode(tokens)).isfinite().all()


def test_each_code_is_its_parts_nearest_entry():
    codec, tokens = fitted("product", random_tokens(100, 10, 10)), random_tokens(70, 16, 10, seed=1)
    entries, codes = codec.books["entries"].float(), codec.encode(tokens)
    decoded = codec.decode(codes)
    for part in range(4):
        distances = (tokens[:, :, None, part::4] - entries[:, part::4]).square().sum(dim=3)
        chosen = distances.gather(2, codes[:, :, part, None].long())[:, :, 0]
        torch.testing.assert_close(chosen, distances.amin(dim=2), atol=1e-5, rtol=0)
        assert torch.equal(decoded[:, :, part::4], entries[codes[:, :, part].long(), part::4])


def test_the_books_come_near_the_least_error_that_their_bits_allow():
    codec, tokens = fitted("product", random_tokens(1000, 8, 8), 2), random_tokens(99, 8, 8, seed=1)
    error = (codec.decode(codec.encode(tokens)) - tokens).square().mean()
    assert 1 / 16 < error < 0.12  # Shannon's bound is 2⁻⁴, for 2 bits a number


@given(count=st.integers(1, 5), width=st.integers(1, 9), codes=st.integers(1, 10))
def test_packing_a_transform_loses_nothing(count, width, codes):
    codec = fitted("transform", random_tokens(30, count, width), codes)
    tokens = 2 * random_tokens(7, count, width, seed=1)
    encoded = codec.encode(tokens)
    assert encoded.nbytes == 7 * codec.row_bytes(count, width) <= 7 * count * codes
    assert sum(book.nbytes for book in codec.books.values()) == codec.book_bytes(count, width)
    assert torch.equal(codec.decode(encoded), codec.rounded(tokens))


@pytest.mark.parametrize(("codes", "error"), [(1, 0.3634), (2, 0.1188), (4, 0.01154)])
def test_a_transform_has_the_least_error_of_even_levels_on_independent_numbers(codes, error):
    tokens = 5 + 3 * random_tokens(4000, 4, 8)
    rounded = fitted("transform", tokens, codes).rounded(tokens)
    assert (rounded - tokens).square().mean() / 9 == pytest.approx(error, rel=0.05)


def test_a_transform_spends_no_bits_on_what_tokens_repeat():
    tokens = random_tokens(4000, 1, 8).repeat(1, 4, 1)  # so 1 bit a number is 4 for each new one
    rounded = fitted("transform", tokens, 1).rounded(tokens)
    assert (rounded - tokens).square().mean() == pytest.approx(0.01154, rel=0.1)
