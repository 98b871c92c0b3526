"""Events with their labels and emitted scores, under named columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from streamlda.arrays import Codes, Floats, Ints, pick, realign
from streamlda.model.lda import StreamingLDA
from streamlda.packing import State
from streamlda.steps import Steps


class Layout(NamedTuple):
    features: tuple[str, ...]
    indicators: frozenset[str]
    classes: tuple[str, ...]
    experts: int

    @classmethod
    def of(cls, model: StreamingLDA) -> "Layout":
        return cls(model.features, model.indicators, tuple(model.classes), model.experts)

    def state(self) -> State:
        return {**self._asdict(), "indicators": sorted(self.indicators)}

    @classmethod
    def from_state(cls, state: State) -> "Layout":
        features, classes = tuple(state["features"]), tuple(state["classes"])
        return cls(features, frozenset(state["indicators"]), classes, state["experts"])


@dataclass(frozen=True, slots=True)
class Table:
    """The arrays are those of `Steps`."""

    layout: Layout
    labels: list[str | None]
    times: Floats
    values: Floats
    posterior: Floats
    evidence: Floats

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def unscored(
        cls, layout: Layout, labels: list[str | None], times: Floats, values: Floats
    ) -> "Table":
        rows, classes = len(labels), len(layout.classes)
        posterior = np.full((rows, classes), np.nan)
        evidence = np.full((rows, layout.experts, classes), np.nan)
        return cls(layout, labels, times, values, posterior, evidence)

    @classmethod
    def stack(cls, tables: Sequence["Table"], layout: Layout) -> "Table":
        parts = [table.under(layout) for table in tables]
        if len(parts) == 1:
            return parts[0]
        labels = list(chain.from_iterable(part.labels for part in parts))
        arrays = zip(*(part._arrays() for part in parts), strict=True)
        return cls(layout, labels, *map(np.concatenate, arrays))

    def take(self, rows: Ints | slice) -> "Table":
        labels = self.labels[rows] if isinstance(rows, slice) else pick(self.labels, rows)
        return Table(self.layout, labels, *(array[rows] for array in self._arrays()))

    def under(self, layout: Layout) -> "Table":
        """The same events once features or classes have been added."""
        old = self.layout
        if layout == old:
            return self
        absent = np.array(
            [0.0 if name in layout.indicators else np.nan for name in layout.features]
        )
        values = realign(self.values, old.features, layout.features, absent)
        posterior = realign_posterior(self.posterior, old.classes, layout.classes)
        if layout.experts == old.experts:
            evidence = realign(self.evidence, old.classes, layout.classes, np.nan)
        else:
            evidence = np.full((len(self), layout.experts, len(layout.classes)), np.nan)
        return Table(layout, self.labels, self.times, values, posterior, evidence)

    def steps(self, codes: Ints, rows: Ints, actions: Codes) -> Steps:
        return Steps(self.values, codes, self.times, self.posterior, self.evidence, rows, actions)

    def matrix(self) -> Floats:
        """One row of numbers for each event."""
        evidence = self.evidence.reshape(len(self), self.layout.experts * len(self.layout.classes))
        return np.column_stack([self.times, self.values, self.posterior, evidence])

    @classmethod
    def from_matrix(cls, layout: Layout, labels: list[str | None], matrix: Floats) -> "Table":
        features, classes = len(layout.features), len(layout.classes)
        parts = np.split(matrix, [1, 1 + features, 1 + features + classes], axis=1)
        times, values, posterior, evidence = (part.copy() for part in parts)
        evidence = evidence.reshape(len(labels), layout.experts, classes)
        return cls(layout, labels, times.ravel(), values, posterior, evidence)

    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.times, self.values, self.posterior, self.evidence


def realign_posterior(posterior: Floats, old: Sequence[str], new: Sequence[str]) -> Floats:
    """A class that was not known gets 0, and a row with no prediction stays all NaN."""
    moved = realign(posterior, old, new)
    moved[np.isnan(posterior).all(axis=1)] = np.nan
    return moved
