"""Posteriors from a plain LDA that stands still, in O(Kd) per event."""

import math

import numpy as np

from streamlda.arrays import LARGEST_VALUE, Floats
from streamlda.model.cache import divisor, rebuild
from streamlda.model.exponential import add_exponentials
from streamlda.model.inner import entry, inner, spliced
from streamlda.model.layout import INTERCEPTS, PRIORS, ROW, SCORES, Block, carve
from streamlda.model.memory import Memory
from streamlda.model.priors import bayes, class_shares, to_priors
from streamlda.model.scoring import CANCELLING, score_row
from streamlda.model.statistics import is_ready, is_usable
from streamlda.model.triangular import four_dots, unwhiten

# What Block.head.lined says of the coefficients.
_STALE, _CURRENT, _CANCELLING = range(3)
_BLOCK_CELLS = 2**15
_MANY_ROWS = 64
_LARGEST_SCORE = 1e9


def predict_table(memory: Memory, values: Floats, out: Floats) -> bool:
    """As `predict_rows`, by matrix products where there are many rows and nothing would cancel."""
    if len(values) < _MANY_ROWS:
        return predict_rows(memory.buffer, values, out)
    if not predict_rows(memory.buffer, values[:1], out[:1]):
        return False
    block, classes = memory.block, memory.classes
    lines, origin = block.lines[:classes, : memory.features], block.origin[: memory.features]
    if memory.head["lined"] != _CURRENT or (np.abs(lines) @ np.abs(origin)).max() > CANCELLING:
        return predict_rows(memory.buffer, values, out)
    with np.errstate(divide="ignore"):
        log_priors = np.log(block.per_class[PRIORS, :classes])
    intercepts = block.per_class[INTERCEPTS, :classes] - lines @ origin + log_priors
    if not _multiply(values, lines, intercepts, out):
        return True
    doubtful = np.isnan(out[:, 0])
    careful = out[doubtful]
    usable = predict_rows(memory.buffer, values[doubtful], careful)
    out[doubtful] = careful
    return usable


def _multiply(values: Floats, lines: Floats, intercepts: Floats, out: Floats) -> int:
    """Posteriors, in blocks that stay in cache. Returns how many rows it left as NaN."""
    # Only differences between classes matter, which for two classes halves the work.
    differences = lines[1:] - lines[0]
    size, doubtful = max(_BLOCK_CELLS // (len(lines) + 4), _MANY_ROWS), 0
    work = np.empty((4, min(size, len(values))))
    with np.errstate(all="ignore"):
        for start in range(0, len(values), size):
            rows = slice(start, start + size)
            doubtful += _softmax_rows(differences @ values[rows].T, intercepts, work, out[rows])
    return doubtful


@entry
def _softmax_rows(differences: Floats, intercepts: Floats, work: Floats, out: Floats) -> int:
    """A missing or absurd value shows in the scores, and leaves its row NaN.

    Each loop runs along the rows, which lets it use vector instructions.
    """
    rows = len(out)
    best, size, first, inverse = work[0, :rows], work[1, :rows], work[2, :rows], work[3, :rows]
    for row in range(rows):
        best[row], size[row], first[row], inverse[row] = intercepts[0], 0.0, 0.0, 0.0
    for other, scores in enumerate(differences):
        intercept = intercepts[other + 1]
        for row in range(rows):
            size[row] += abs(scores[row])
            best[row] = max(best[row], scores[row] + intercept)
    for code in range(len(intercepts)):
        add_exponentials(differences[code - 1] if code else first, intercepts[code], best, inverse)
    doubtful = 0
    for row in range(rows):
        sound = size[row] < _LARGEST_SCORE
        inverse[row] = 1 / inverse[row] if sound else math.nan
        doubtful += not sound
    for row in range(rows):
        out[row, 0] = first[row] * inverse[row]
    for other, shares in enumerate(differences):
        for row in range(rows):
            out[row, other + 1] = shares[row] * inverse[row]
    return doubtful


@entry
def predict_rows(buffer: Floats, values: Floats, out: Floats) -> bool:
    """Fill `out` with posteriors. False if the model is not ready or the values are unusable."""
    block = carve(buffer)
    if values.shape[1] != block.head.features:
        return False
    if block.head.lined == _STALE:
        if not is_ready(block.weights, block.squares):
            return False
        _draw_lines(block)
    classes = len(block.weights)
    scores, priors = block.per_class[SCORES], block.per_class[PRIORS, :classes]
    for row in range(len(values)):
        if not _score_linear(block, values[row], scores):
            if not is_usable(values[row]):
                return False
            _score_fully(block, values[row], scores[:classes])
        bayes(scores, priors, out[row])
    return True


@spliced
def _draw_lines(block: Block) -> None:
    if not block.head.factored:
        rebuild(block)
    spread, precision = divisor(block, 0), block.precision[0]
    block.head.lined = _CURRENT
    for code in range(len(block.weights)):
        line, centre, squared = block.lines[code], block.centres[code], 0.0
        unwhiten(block.root[0], precision, centre, line)
        for j in range(len(line)):
            line[j] *= spread * block.scale[j]
            squared += spread * precision[j] * centre[j] * centre[j]
        block.per_class[INTERCEPTS, code] = -squared / 2
        if squared > 10 * CANCELLING:
            block.head.lined = _CANCELLING
    priors = block.per_class[PRIORS, : len(block.weights)]
    class_shares(block, priors)
    to_priors(block.head, block.priors, priors[:0], priors)


@spliced
def _score_linear(block: Block, values: Floats, scores: Floats) -> bool:
    """False where the linear form will not do: a value is missing, or a class is very remote."""
    row, size = block.work[ROW], 0.0
    for j in range(len(values)):
        row[j] = values[j] - block.origin[j]
        size += abs(values[j])
    if not size <= LARGEST_VALUE or block.head.lined == _CANCELLING:
        return False
    for four in range((len(block.weights) + 3) // 4):
        four_dots(block.lines, 4 * four, row, len(row), scores)
    for code in range(len(block.weights)):
        scores[code] += block.per_class[INTERCEPTS, code]
    return True


@inner
def _score_fully(block: Block, values: Floats, scores: Floats) -> None:
    score_row(block, values, False, scores)
