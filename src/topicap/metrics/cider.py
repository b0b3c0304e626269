"""CIDEr-D (Vedantam et al., 2015) on integer arrays, equal to pycocoevalcap's for every image.

The references are converted once into a sorted index for each n-gram order. An n-gram is the pair (number of
its first n - 1 words, last word), and a term is the pair (caption, n-gram). A pair is packed into one int64,
so counting is `np.unique`, look-up is `np.searchsorted`, and no key grows with n or with the vocabulary.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

ORDERS = 4
SIGMA = 6.0  # the width of the Gaussian length penalty, in words

Caption = Sequence[Hashable]


class CiderD:
    """Scores captions against fixed references, which also give the document frequencies."""

    def __init__(self, references: Sequence[Sequence[Caption]]) -> None:
        """Index the references. `references[image][caption]` is a sequence of strings or of integers."""
        self._sizes = _lengths(references)
        if not len(references) or not self._sizes.all():
            raise ValueError("CIDEr-D needs at least one image, and at least one reference for each")
        captions = list(chain.from_iterable(references))
        self._lengths = _lengths(captions)
        self._numbers = {token: number for number, token in enumerate(dict.fromkeys(_tokens(captions)))}

        image_of = np.repeat(np.arange(len(references)), self._sizes)
        windows = _Windows(map(self._numbers.__getitem__, _tokens(captions)), self._lengths)
        self._indexes = []
        for _ in range(ORDERS):
            keys, windows.grams = np.unique(windows.grow(), return_inverse=True)
            self._indexes.append(_Index(keys, windows.terms(), image_of))

    def score(self, candidates: Sequence[Caption], images: Sequence[int]) -> np.ndarray:
        """Return the score of each candidate i against `references[images[i]]`, from 0 to 10."""
        if len(candidates) != len(images):
            raise ValueError(f"{len(candidates)} candidates, but {len(images)} images")
        indices, lengths = np.asarray(images, dtype=np.int64), _lengths(candidates)
        if (indices < 0).any():
            raise IndexError("an image's index cannot be negative")

        # A word that no reference holds matches nothing, but its repeats still count in the norm.
        numbers = {
            token: self._numbers.get(token, len(self._numbers) + spare)
            for spare, token in enumerate(dict.fromkeys(_tokens(candidates)))
        }
        windows = _Windows(map(numbers.__getitem__, _tokens(candidates)), lengths)
        totals = np.zeros(len(candidates))
        for index in self._indexes:
            windows.grams = index.number(windows.grow())
            candidate, reference, cosines = index.match(windows.terms(), indices)
            # pycocoevalcap measures length in bigrams. That differs from words only for an empty caption,
            # which matches nothing.
            gap = lengths[candidate] - self._lengths[reference]
            totals += np.bincount(candidate, cosines * np.exp(-(gap**2) / (2 * SIGMA**2)), len(totals))
        return 10 * totals / (ORDERS * self._sizes[indices])


class _Terms(NamedTuple):
    captions: np.ndarray
    grams: np.ndarray
    tf: np.ndarray


class _Windows:
    """Sliding windows over captions, which grow from one word to two and so on."""

    def __init__(self, words: Iterable[int], lengths: np.ndarray) -> None:
        self._words = np.fromiter(words, np.int32, lengths.sum())
        self._stops = np.cumsum(lengths, dtype=np.int32)
        self._captions = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        self._next = np.arange(len(self._words), dtype=np.int32)
        self.grams = np.zeros(len(self._words), np.int64)  # each window's n-gram, numbered by the caller

    def grow(self) -> np.ndarray:
        """Add a word to each window that has room for one, drop the others, and return the n-grams' keys."""
        room = self._next < self._stops[self._captions]
        self._captions, self._next = self._captions[room], self._next[room] + 1
        return _pack(self.grams[room], self._words[self._next - 1])

    def terms(self) -> _Terms:
        """Return the caption, the n-gram and the count of each distinct term."""
        terms, counts = np.unique(_pack(self._captions, self.grams), return_counts=True)
        return _Terms((terms >> 32).astype(np.int32), terms.astype(np.int32), counts.astype(np.int32))


class _Index:
    """The references' n-grams of one order."""

    def __init__(self, keys: np.ndarray, terms: _Terms, image_of: np.ndarray) -> None:
        # Sorting by image first keeps a batch's look-ups within a few cache lines.
        pairs = _pack(image_of[terms.captions], terms.grams)
        order = np.argsort(pairs, kind="stable")
        self._pairs, self._references = pairs[order], terms.captions[order]
        self._tf = terms.tf[order].astype(np.min_scalar_type(terms.tf.max(initial=0)))

        once_an_image = order[np.diff(self._pairs, prepend=-1) != 0]
        frequencies = np.bincount(terms.grams[once_an_image], minlength=len(keys))
        # One more entry stands for every n-gram that no reference holds; it counts as seen once.
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        self._idf = np.log((image_of[-1] + 1) / np.append(frequencies, 1))
        self._norms = _norms(terms, self._idf[terms.grams], len(image_of))

    def number(self, keys: np.ndarray) -> np.ndarray:
        """Return each n-gram's number in the index. Distinct unknown n-grams get distinct unused numbers."""
        distinct, inverse = np.unique(keys, return_inverse=True)
        found = np.searchsorted(self._keys, distinct)
        spare = len(self._keys) + np.arange(len(distinct))
        return np.where(self._keys[found] == distinct, found, spare)[inverse]

    def match(self, terms: _Terms, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the n-grams that each candidate shares with the references of its image.

        Returns, for each match, its candidate, its reference and its share of their clipped cosine.
        """
        idf = self._idf.take(terms.grams, mode="clip")
        norms = _norms(terms, idf, len(images))

        pairs = _pack(images[terms.captions], terms.grams)
        low, high = np.searchsorted(self._pairs, pairs), np.searchsorted(self._pairs, pairs, side="right")
        ours = np.repeat(np.arange(len(pairs)), high - low)
        theirs = np.arange(len(ours)) + (high - np.cumsum(high - low))[ours]  # the ranges low:high, joined

        candidate, reference, tf = terms.captions[ours], self._references[theirs], self._tf[theirs]
        products = idf[ours] ** 2 * np.minimum(terms.tf[ours], tf) * tf
        return candidate, reference, products / (norms[candidate] * self._norms[reference])


def _norms(terms: _Terms, idf: np.ndarray, captions: int) -> np.ndarray:
    """Return the norm of each caption's tf-idf vector. A zero vector gets 1, which is safe to divide by."""
    squares = np.bincount(terms.captions, (terms.tf * idf) ** 2, captions)
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def _pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64, copy=False) << 32 | low


def _tokens(captions: Sequence[Caption]) -> Iterable[Hashable]:
    return chain.from_iterable(captions)


def _lengths(sequences: Sequence[Sequence[object]]) -> np.ndarray:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))
