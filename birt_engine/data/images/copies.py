"""Finding copies of a picture that were resized, saved again, brightened, flipped or turned.

A picture's signature is its local contrast on rings around its centre. Turning the picture shifts
each ring, and flipping reverses it, so neither changes the magnitudes of a ring's spectrum. Those
give a few candidates for each picture, which are then compared at their best angle.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from birt_engine.data.builtin.source import Indices, Pixels

_SIDE, _RINGS, _ANGLES = 32, 8, 32
SIGNATURE_BYTES = _RINGS * _ANGLES
_FAINTEST = 0.5  # levels of local contrast; a flatter picture has no signature
# A distance is 1 - the correlation of two signatures at their best angle. Between photos it is
# seldom under the first of these, and a photo's copies lie within the second.
_USUAL_DISTANCE, _MOST_DISTANCE = 0.55, 0.12
_LEAST_DIFFERENT = 0.1
_FINE_ANGLES = 4 * _ANGLES
_BUCKET_SIZE, _PARTITIONS, _CANDIDATES = 256, 4, 3
_SAMPLE = 64


def miniature(pixels: Pixels) -> NDArray[np.uint8]:
    grey = Image.merge("RGB", [Image.fromarray(channel) for channel in pixels]).convert("L")
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)).ravel()


def signatures_of(miniatures: NDArray[np.uint8]) -> NDArray[np.int8]:
    contrast = miniatures @ _sampling()
    peaks = np.abs(contrast).max(axis=1, keepdims=True)
    scaled = 127 * contrast / np.where(peaks > _FAINTEST, peaks, np.inf)
    return np.asarray(scaled.round(), np.int8)


@cache
def _sampling() -> NDArray[np.float32]:
    """(pixels, points): at each point of each ring, a narrow blur less a wide one."""
    radii = np.linspace(3, 13.5, _RINGS)[:, None]
    points = (radii * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).ravel()
    y, x = np.mgrid[:_SIDE, :_SIDE] - (_SIDE - 1) / 2
    pixels = (x + 1j * y).reshape(-1, 1)
    widths = np.maximum(0.8, 0.1 * np.abs(points))
    is_inside = np.abs(pixels) < _SIDE / 2 - 0.5  # turning fills the corners with anything
    narrow, wide = (
        is_inside * np.exp(-0.5 * (np.abs(pixels - points) / w) ** 2) for w in (widths, 2 * widths)
    )
    return np.asarray(narrow / narrow.sum(axis=0) - wide / wide.sum(axis=0), np.float32)


def find_copies(signatures: NDArray[np.int8]) -> list[tuple[int, int]]:
    """Pairs of places among one class's signatures. Each picture costs about the same time."""
    places, rng = np.flatnonzero(signatures.any(axis=1)), np.random.default_rng(0)
    if len(places) < 2:
        return []
    outlines = np.concatenate(
        [_outlines(signatures[n : n + 4096]) for n in range(0, len(signatures), 4096)]
    )
    sample = _spectra(signatures[rng.permutation(places)[:_SAMPLE]])
    limit = cache(lambda place: _limit(_distances(_spectra(signatures[place]), sample)))
    pairs = set()
    for _ in range(_PARTITIONS if len(places) > _BUCKET_SIZE else 1):
        for bucket in _buckets(outlines, places, rng):
            candidates = np.sort(bucket[_candidates(outlines[bucket])], axis=0)
            distances = _distances(*map(_spectra, signatures[candidates]))
            for (one, other), distance in zip(candidates.T.tolist(), distances, strict=True):
                if distance < _MOST_DISTANCE and distance < max(limit(one), limit(other)):
                    pairs.add((one, other))
    return sorted(pairs)


def _limit(distances: NDArray[Any]) -> float:
    """The distance of a picture's copies, given its distances to a sample of its class.

    Plain shapes, and pictures from a fixed camera, are often close by chance. The closer other
    pictures come to this one, the more exact a copy must be.
    """
    different = np.sort(distances[distances > _LEAST_DIFFERENT])
    usual = float(different[len(different) // 20]) if len(different) else _LEAST_DIFFERENT
    return _MOST_DISTANCE * min(1, usual / _USUAL_DISTANCE) ** 3


def _spectra(signatures: NDArray[np.int8]) -> NDArray[Any]:
    """(pictures, rings, frequencies), of unit length."""
    rings = signatures.reshape(-1, _RINGS, _ANGLES).astype(np.float32)
    spectra = np.fft.rfft(rings)[..., :-1]
    spectra[..., 0] = 0  # or all round things would be alike
    spectra /= np.maximum(np.linalg.norm(spectra, axis=(1, 2), keepdims=True), 1)
    return spectra


def _outlines(signatures: NDArray[np.int8]) -> NDArray[Any]:
    """Two pictures correlate, at any angle, by at most the product of these."""
    return np.reshape(np.abs(_spectra(signatures)), (len(signatures), -1))


def _distances(spectra: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    turned, flipped = (spectra * others.conj()).sum(axis=1), (spectra * others).sum(axis=1)
    correlations = np.fft.irfft(np.stack([turned, flipped]), _FINE_ANGLES) * _FINE_ANGLES / 2
    return np.asarray(1 - correlations.max(axis=(0, 2)))


def _buckets(
    outlines: NDArray[Any], places: Indices, rng: np.random.Generator
) -> Iterator[Indices]:
    """Halves the pictures along random directions, which seldom parts two close ones."""
    if len(places) <= _BUCKET_SIZE:
        yield places
        return
    one, other = outlines[rng.choice(places, 2, replace=False)]
    for half in np.array_split(places[(outlines[places] @ (one - other)).argsort()], 2):
        yield from _buckets(outlines, half, rng)


def _candidates(outlines: NDArray[Any]) -> Indices:
    """(2, pairs). Each is paired only with earlier ones, so that many copies form one chain."""
    bounds = np.tril(outlines @ outlines.T, -1)
    count = min(_CANDIDATES, len(bounds) - 1)
    nearest = np.argpartition(-bounds, count, axis=1)[:, :count]
    rows, ranks = np.nonzero(np.take_along_axis(bounds, nearest, axis=1) > 1 - _MOST_DISTANCE)
    return np.stack([rows, nearest[rows, ranks]])
