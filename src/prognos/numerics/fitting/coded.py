"""A design with categories of many levels, which holds each as a column of codes."""

from functools import cached_property
from itertools import product

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import EVERYONE, Shared
from prognos.numerics.ranking import group_sums


class Coded(Shared):
    """`plain` holds the columns that are not `coded`. Each of the others is an indicator, less its
    `centre` and over its `scale`.

    `codes` has a row for each category: the place of each patient's indicator in the design, or
    the design's width if they have none. The whole matrix is made only if it is asked for.
    """

    def __init__(
        self, plain: Shared, coded: Flags, codes: Ints, centre: Floats, scale: Floats
    ) -> None:
        self.plain, self.coded, self.codes = plain, coded, codes.astype(np.int32, copy=False)
        self.centre, self.scale = centre, np.where(coded, scale, np.inf)
        self.size, self.width = plain.size, len(coded)
        self._plain_places = np.flatnonzero(~coded)

    @cached_property
    def matrix(self) -> Floats:  # type: ignore[override]
        matrix = np.zeros((self.size, self.width))
        for codes in self.codes:
            rows = np.flatnonzero(codes < self.width)
            matrix[rows, codes[rows]] = 1
        matrix -= self.centre
        matrix /= self.scale
        matrix[:, self._plain_places] = self.plain.matrix
        return matrix

    def linear(self, coefficients: Floats, patients: slice = EVERYONE) -> Floats:
        effects = np.zeros((len(coefficients), self.width + 1), coefficients.dtype)
        effects[:, :-1] = coefficients / self.scale
        linear = self.plain.linear(coefficients[:, self._plain_places], patients)
        shift = effects[:, :-1] @ self.centre / len(self.codes)
        effects -= shift[:, None]
        for codes in self.codes:
            linear += effects.take(codes[patients], axis=1)
        return linear

    def cross(self, weights: Floats, patients: slice = EVERYONE) -> Floats:
        sums, total = self._sums(weights, patients)
        found = (sums - total * self.centre) / self.scale
        found[:, self._plain_places] = self.plain.cross(weights, patients)
        return found

    def squares(self, weights: Floats) -> Floats:
        sums, total = self._sums(weights, EVERYONE)
        found = (sums * (1 - self.centre) ** 2 + (total - sums) * self.centre**2) / self.scale**2
        found[:, self._plain_places] = self.plain.squares(weights)
        return found

    def gram(self, weights: Floats, patients: slice = EVERYONE) -> Floats:
        grams, side = np.empty((len(weights), self.width, self.width)), self.width + 1
        for gram, own in zip(grams, weights, strict=True):
            together = np.zeros(side**2)
            for first, second in product(self.codes[:, patients], repeat=2):
                together += np.bincount(first * np.intp(side) + second, own, side**2)
            gram[:] = together.reshape(side, side)[:-1, :-1]
            centring = np.outer(self.centre, gram.diagonal() - own.sum() * self.centre / 2)
            gram -= centring + centring.T
            gram /= np.outer(self.scale, self.scale)
            if self.plain.width:
                with_plain = self.cross(self.plain.matrix[patients].T * own, patients)
                gram[self._plain_places], gram[:, self._plain_places] = with_plain, with_plain.T
        return grams

    def columns(self, used: Flags) -> Shared:
        plain = self.plain.columns(used[~self.coded])
        if not (used & self.coded).any():
            return plain
        places = np.append(np.where(used, np.cumsum(used) - 1, used.sum()), used.sum())
        codes = places[self.codes]
        return Coded(plain, self.coded[used], codes, self.centre[used], self.scale[used])

    def _packs(self, fits: int) -> bool:
        return False

    def _sums(self, weights: Floats, patients: slice) -> tuple[Floats, Floats]:
        """The weights of each indicator's patients, and of all patients."""
        sums = [group_sums(codes[patients], weights, self.width + 1) for codes in self.codes]
        return np.sum(sums, axis=0)[:, :-1], sums[0].sum(axis=1, keepdims=True)
