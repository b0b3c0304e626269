"""CIDEr-D (Vedantam et al., 2015) on integer arrays, equal to pycocoevalcap's for every image.

The references are cooked once into an inverted index for each n-gram order. An n-gram is the pair (number of
its first n - 1 words, last word), and a term is the pair (n-gram, caption). A pair is packed into one int64,
so counting is `np.unique`, look-up is `np.searchsorted`, and no key grows with n or with the vocabulary.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import numpy as np

ORDERS = 4
SIGMA = 6.0  # of the Gaussian length penalty, in words

Caption = Sequence[Hashable]


class CiderD:
    """Scores captions against fixed references, which also give the document frequencies."""

    def __init__(self, references: Sequence[Sequence[Caption]]) -> None:
        """`references[image][caption]` is a sequence of tokens, such as strings or integers."""
        self._sizes = _lengths(references)
        if not len(references) or not self._sizes.all():
            raise ValueError("CIDEr-D needs at least one image, and at least one reference for each")
        self._first = np.cumsum(self._sizes) - self._sizes
        captions = list(chain.from_iterable(references))
        self._lengths = _lengths(captions)
        self._numbers = {token: number for number, token in enumerate(dict.fromkeys(_tokens(captions)))}

        image_of = np.repeat(np.arange(len(references)), self._sizes)
        windows = _Windows(map(self._numbers.__getitem__, _tokens(captions)), self._lengths)
        self._indexes = []
        for _ in range(ORDERS):
            keys, windows.grams = np.unique(windows.grow(), return_inverse=True)
            self._indexes.append(_Index(keys, *windows.terms(), image_of))

    def score(self, candidates: Sequence[Caption], images: Sequence[int]) -> np.ndarray:
        """Score candidate i against `references[images[i]]`, on pycocoevalcap's scale of 0 to 10."""
        if len(candidates) != len(images):
            raise ValueError(f"{len(candidates)} candidates, but {len(images)} images")
        rows = np.asarray(images, dtype=np.int64)
        first, sizes, lengths = self._first[rows], self._sizes[rows], _lengths(candidates)

        # A word that no reference holds matches nothing, but its repeats still count in the norm.
        numbers = {
            token: self._numbers.get(token, len(self._numbers) + spare)
            for spare, token in enumerate(dict.fromkeys(_tokens(candidates)))
        }
        windows = _Windows(map(numbers.__getitem__, _tokens(candidates)), lengths)
        totals = np.zeros(len(candidates))
        for index in self._indexes:
            windows.grams = index.number(windows.grow())
            candidate, reference, cosines = index.match(*windows.terms(), first, first + sizes)
            # pycocoevalcap measures length in bigrams. That differs from words only for an empty caption,
            # which matches nothing.
            gap = lengths[candidate] - self._lengths[reference]
            totals += np.bincount(candidate, cosines * np.exp(-(gap**2) / (2 * SIGMA**2)), len(totals))
        return 10 * totals / (ORDERS * sizes)


class _Windows:
    """Every run of n words in some captions, for n = 1, 2 and so on."""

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

    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted (n-gram, caption) pairs, and how often each occurs."""
        return np.unique(_pack(self.grams, self._captions), return_counts=True)


class _Index:
    """The references' n-grams of one order."""

    def __init__(self, keys: np.ndarray, terms: np.ndarray, counts: np.ndarray, image_of: np.ndarray) -> None:
        grams, references = _unpack(terms)
        new_image = np.diff(_pack(grams, image_of[references]), prepend=-1) != 0
        frequencies = np.bincount(grams[new_image], minlength=len(keys))
        # One more entry stands for every n-gram that no reference holds; it counts as seen once.
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        self._idf = np.log((image_of[-1] + 1) / np.append(frequencies, 1))
        self._terms = terms
        self._counts = counts.astype(np.min_scalar_type(counts.max(initial=0)))
        self._norms = _norms(references, counts * self._idf[grams], len(image_of))

    def number(self, keys: np.ndarray) -> np.ndarray:
        """Give known n-grams their numbers, and unknown ones spare numbers that tell them apart."""
        distinct, inverse = np.unique(keys, return_inverse=True)
        found = np.searchsorted(self._keys, distinct)
        spare = len(self._keys) + np.arange(len(distinct))
        return np.where(self._keys[found] == distinct, found, spare)[inverse]

    def match(
        self, terms: np.ndarray, counts: np.ndarray, first: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the n-grams that candidate i shares with references `first[i]` to `stop[i] - 1`.

        Returns, for each match, its candidate, its reference and its share of their clipped cosine.
        """
        grams, candidates = _unpack(terms)
        idf = self._idf.take(grams, mode="clip")
        norms = _norms(candidates, counts * idf, len(first))

        bounds = np.stack([first, stop], axis=1)[candidates]
        low, high = np.searchsorted(self._terms, _pack(grams[:, None], bounds)).T
        ours = np.repeat(np.arange(len(terms)), high - low)
        theirs = np.arange(len(ours)) + (high - np.cumsum(high - low))[ours]

        candidate, (_, reference) = candidates[ours], _unpack(self._terms[theirs])
        products = np.minimum(counts[ours], self._counts[theirs]) * self._counts[theirs] * idf[ours] ** 2
        return candidate, reference, products / (norms[candidate] * self._norms[reference])


def _norms(captions: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """The length of each caption's tf-idf vector; 1 for a zero vector, so that it is safe to divide by."""
    squares = np.bincount(captions, weights**2, size)
    return np.sqrt(np.where(squares > 0, squares, 1.0))


def _pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high << 32 | low


def _unpack(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pairs >> 32, pairs & 0xFFFFFFFF


def _tokens(captions: Sequence[Caption]) -> Iterable[Hashable]:
    return chain.from_iterable(captions)


def _lengths(sequences: Sequence[Sequence[object]]) -> np.ndarray:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))
