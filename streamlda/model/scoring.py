"""Scoring one event against every class, and explaining the result."""

import math

from streamlda.arrays import Floats
from streamlda.model.cache import divisor
from streamlda.model.inner import ordered, spliced
from streamlda.model.layout import GAIN, PULL, RESIDUAL, ROW, STEP, WHITE, Block
from streamlda.model.missing import deviate, marginal_log_det, project_out, whiten_present
from streamlda.model.statistics import group_of, load_row, totals
from streamlda.model.triangular import add_multiple, clear, unwhiten, whiten

CANCELLING = 1e4
"""Past this squared distance, differences between distances lose digits that matter."""
_FAR_DEVIATIONS = 4.265
"""The normal quantile of one in 100,000."""
_LARGEST = 1e300


@spliced
def score_row(block: Block, values: Floats, densities: bool, out: Floats) -> tuple[int, int, float]:
    """Fill `out` with log-likelihoods, NaN for unseen classes. The cache must be current.

    Unless `densities` is set, a term that all classes share may be left out. Returns how many
    features the event lacks, the nearest class and the squared distance to it.
    """
    plain = load_row(block, values) and not block.head.gapped
    separate = len(block.keep) > 1
    absent, spread, constant = 0, 0.0, 0.0
    nearest, least = -1, math.inf
    for code in range(len(out)):
        if block.weights[code] == 0:
            out[code] = math.nan
            continue
        group = group_of(block, code)
        if separate or nearest < 0:
            if not plain:
                absent = whiten_present(block, group)
            elif not block.head.ahead:
                whiten(block.root[group], block.work[ROW], block.work[WHITE])
            spread = divisor(block, group)
            if separate or densities:
                constant = _log_volume(block, group, absent, spread)
        squared = spread * _squared_length(block, code, absent)
        squared = squared if squared < _LARGEST else _LARGEST
        out[code] = -0.5 * (squared + constant)
        if squared < least:
            nearest, least = code, squared
    if least > CANCELLING and not (separate or densities):
        _score_remote(block, nearest, absent, spread, out)
    return absent, nearest, least


@spliced
def _squared_length(block: Block, code: int, absent: int) -> float:
    precision, total = block.precision[group_of(block, code)], 0.0
    if absent:
        deviate(block, code, absent)
        deviation = block.work[RESIDUAL]
        for i in range(len(precision)):
            total += precision[i] * deviation[i] * deviation[i]
    else:
        white, centre = block.work[WHITE], block.centres[code]
        for i in range(len(precision)):
            total += precision[i] * (white[i] - centre[i]) ** 2
    return total


@ordered
def _log_volume(block: Block, group: int, absent: int, spread: float) -> float:
    """log det(2 pi covariance), over the features present."""
    volume = marginal_log_det(block, group, absent)
    if block.head.gapped:
        for j in range(len(block.scale)):
            if block.scale[j] > 0 and block.work[ROW, j] == block.work[ROW, j]:
                volume -= 2 * math.log(block.scale[j])
    return volume + int(block.head.used - absent) * math.log(2 * math.pi / spread)


@ordered
def _score_remote(block: Block, nearest: int, absent: int, spread: float, out: Floats) -> None:
    """Score against the nearest class by the linear form, in which nothing large cancels."""
    deviate(block, nearest, absent)
    deviation, apart = block.work[RESIDUAL], block.work[STEP]
    for code in range(len(out)):
        if block.weights[code] > 0:
            for i in range(len(apart)):
                apart[i] = block.centres[code, i] - block.centres[nearest, i]
            project_out(block, absent, apart)
            score = 0.0
            for i in range(len(apart)):
                score += block.precision[0, i] * apart[i] * (deviation[i] - apart[i] / 2)
            score *= spread
            out[code] = min(score, _LARGEST) if score > -_LARGEST else -_LARGEST


@spliced
def is_far(block: Block, code: int, squared: float, absent: int) -> bool:
    """Whether a Gaussian class would hardly ever give this distance, by Hotelling's test.

    The F quantile is Paulson's approximation, which allows for a model of few events.
    """
    present = block.head.used - absent
    if present == 0 or max(squared - present, 0.0) ** 2 < 32 * present:
        return False
    weight, free, squares = totals(block, group_of(block, code))
    events = free * weight / squares
    if events <= present:
        return False
    squared *= 1.0 if block.head.unbiased else free / weight
    squared /= 1 + block.squares[code] / block.weights[code] ** 2
    ratio = (squared * (events - present + 1) / (events * present)) ** (1 / 3)
    top, bottom = 2 / (9 * present), 2 / (9 * (events - present + 1))
    excess = (1 - bottom) * ratio - (1 - top)
    return bool(excess > _FAR_DEVIATIONS * math.sqrt(top + bottom * ratio * ratio))


@ordered
def explain_row(block: Block, first: int, second: int, out: Floats) -> None:
    """Each feature's part in the log odds of two classes, for the event just scored."""
    slope, pull = block.work[GAIN], block.work[PULL]
    clear(slope)
    for code, sign in ((first, -1.0), (second, 1.0)):
        group = group_of(block, code)
        deviate(block, code, whiten_present(block, group))
        unwhiten(block.root[group], block.precision[group], block.work[RESIDUAL], pull)
        add_multiple(slope, sign * divisor(block, group), pull)
    for j in range(len(out)):
        offset = block.work[ROW, j] - (block.means[first, j] + block.means[second, j]) / 2
        out[j] = slope[j] * block.scale[j] * offset if offset == offset else 0.0
