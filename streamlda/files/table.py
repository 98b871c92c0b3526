"""A table's pieces as records, which mean what the same rows mean as messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamlda.errors import InputError
from streamlda.events.cells import NO_NUMBER, Cells, not_a_number
from streamlda.events.columns import Columns, read_columns
from streamlda.events.layout import Record
from streamlda.events.names import composed, folded
from streamlda.events.refusals import BAD_ROW, RefusedError, show
from streamlda.events.rows import SKIPPED_ROW, Row, read_row
from streamlda.events.sheet import Sheet
from streamlda.files.piece import Piece
from streamlda.files.plan import Plan

_NO_LABEL = NO_NUMBER - {"none", "-", "."}
_TOTALS = ("total", "totals", "sum", "grand total")
_MOST_SPELLINGS = 100_000


@dataclass(slots=True)
class TableRows:
    plan: Plan
    piece: Piece
    ids: list[Any]
    labels: list[str | None]
    cells: Cells

    def __len__(self) -> int:
        return len(self.ids)

    def longest_window(self) -> int:
        return len(self)

    def sheet(self, start: int, stop: int) -> Sheet:
        plan, piece = self.plan, self.piece
        places = ((name, piece.texts.get(place)) for name, place in plan.features.items())
        texts = {name: column[start:stop] for name, column in places if column is not None}
        numbers = piece.numbers[start:stop]
        times = None if plan.time is None else piece.texts[plan.time][start:stop]
        names = self.ids[start:stop], self.labels[start:stop]
        doubtful = piece.empty[start:stop].copy()
        if piece.odd:
            doubtful |= np.isinf(numbers).any(axis=1)
        doubtful[[row - start for row in piece.faults if start <= row < stop]] = True
        columns = Columns(tuple(plan.numeric), numbers, texts, *names, times)
        return read_columns(columns, self.cells, doubtful)

    def row(self, index: int) -> Row:
        if index in self.piece.faults:
            raise RefusedError(BAD_ROW, self.piece.faults[index][0])
        return SKIPPED_ROW if self.piece.empty[index] else read_row(self.record(index), self.cells)

    def record(self, index: int) -> Record:
        plan, piece = self.plan, self.piece
        numbers: list[Any] = piece.numbers[index].tolist()
        if piece.odd:
            numbers = [piece.odd.get((index, place), cell) for place, cell in enumerate(numbers)]
        fields = dict(zip(plan.numeric, numbers, strict=True))
        if len(fields) < len(plan.features):
            fields = {
                name: fields[name] if name in fields else piece.texts[place][index]
                for name, place in plan.features.items()
            }
        time = None if plan.time is None else piece.texts[plan.time][index]
        return Record(self.ids[index], self.labels[index], time, fields)


class TableReader:
    """What carries over from piece to piece: the row number and the labels' spellings."""

    def __init__(self, plan: Plan, label_case: str, cells: Cells) -> None:
        self._plan, self._label_case, self._cells = plan, label_case, cells
        self._rows = 0
        self._spellings: dict[str, str] = {}

    def rows(self, piece: Piece) -> TableRows:
        plan = self._plan
        raw = piece.texts[plan.label]
        spelled = {text: self._label(text) for text in dict.fromkeys(raw)}
        changed = any(text != label for text, label in spelled.items())
        labels = list(map(spelled.__getitem__, raw)) if changed else raw
        if not self._rows:
            _refuse_leading_text(piece, plan, self._cells)
        _refuse_totals(piece, labels)
        counted = ~piece.empty
        counted[list(piece.faults)] = True
        ids = (self._rows + counted.cumsum()).tolist() if plan.id is None else piece.texts[plan.id]
        self._rows += int(counted.sum())
        return TableRows(plan, piece, ids, labels, self._cells)

    def _label(self, text: str | None) -> str | None:
        if text is None or composed(text).casefold() in _NO_LABEL:
            return None
        if self._label_case == "keep" or len(self._spellings) > _MOST_SPELLINGS:
            return text
        first = self._spellings.setdefault(folded(composed(text)), composed(text))
        if first != composed(text) and self._label_case == "check":
            raise InputError(
                f"the labels {show(first)} and {show(text)} differ only in case or spelling: "
                "set --label-case to ignore (one class) or keep (two)"
            )
        return first


def _refuse_leading_text(piece: Piece, plan: Plan, cells: Cells) -> None:
    """Text above a numeric column's first number, as in a row of units, must not set its type."""
    if not piece.odd:
        return
    first_numbers = np.isfinite(piece.numbers).argmax(axis=0)
    for (row, column), text in piece.odd.items():
        if row < first_numbers[column] and text.casefold() not in cells.missing_texts:
            reason = not_a_number(plan.numeric[column], text).refusal.reason
            piece.faults.setdefault(row, (reason, text))


def _refuse_totals(piece: Piece, labels: list[str | None]) -> None:
    filled = np.flatnonzero(~piece.empty)
    if not len(filled):
        return
    row = int(filled[-1])
    text = piece.texts[0][row] if 0 in piece.texts else None
    if text and text.casefold().rstrip(":") in _TOTALS and labels[row] in (None, text):
        piece.faults[row] = ("the last row holds totals, not an event", text)
