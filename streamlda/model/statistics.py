"""Welford's step for class weights, means and scatter, and the decay of all three."""

import math

from streamlda.arrays import LARGEST_VALUE, Floats
from streamlda.model.inner import anywhere, inline, inner, ordered, short, spliced
from streamlda.model.layout import DELTA, PENDING, ROW, Block, padded
from streamlda.model.triangular import add_multiple, clear, dot, set_multiple

ALL = -1
"""In place of a group, all classes at full weight."""
FAINTEST = 1e-60
"""Nothing decays below this weight, so an absent class keeps its mean."""
SURGE = 16.0
"""Growth by this factor since the last refresh brings the next one forward."""


@inline
def group_of(block: Block, code: int) -> int:
    return code if len(block.keep) > 1 else 0


@inline
def blend(block: Block, group: int, source: int) -> float:
    """How much of one group's scatter goes into another's covariance."""
    return 1.0 if group == source else float(block.head["pooling"])


@spliced
def freedom(block: Block, code: int) -> float:
    """The class's weight, less what estimating its mean used up."""
    weight = block.weights[code]
    return max(weight - block.squares[code] / weight, 0.0) if weight > 0 else 0.0


@short
def totals(block: Block, group: int) -> tuple[float, float, float]:
    """The weight, the freedom and the sum of squared weights behind a covariance."""
    weight = free = squares = 0.0
    for code in range(len(block.weights)):
        share = blend(block, group, group_of(block, code)) if group >= 0 else 1.0
        weight += share * block.weights[code]
        free += share * freedom(block, code)
        squares += share * share * block.squares[code]
    return weight, free, squares


@anywhere
def is_ready(weights: Floats, squares: Floats) -> bool:
    """Whether there are two classes, and a class with two events."""
    seen, total, most = 0, 0.0, 0.0
    for code, weight in enumerate(weights):
        seen += weight > 0
        total += weight
        most = max(most, weight * weight * (1 - 1e-9) - squares[code])
    return bool(seen > 1 and most > 1e-18 * total * total)


@inline
def is_usable(values: Floats) -> bool:
    excessive = 0
    for j in range(len(values)):
        excessive += abs(values[j]) > LARGEST_VALUE
    return excessive == 0


@inline
def load_row(block: Block, values: Floats) -> bool:
    """Put the event, relative to the origin, in the ROW. Returns whether it is complete."""
    row, missing = block.work[ROW], 0
    for j in range(len(values)):
        row[j] = values[j] - block.origin[j]
        missing += row[j] != row[j]
    return missing == 0


@spliced
def add_complete(block: Block, code: int, weight: float) -> bool:
    """Learn the ROW, leaving its DELTA from the old mean. Returns whether it was a surge."""
    group, before = group_of(block, code), block.weights[code]
    row, delta, mean = block.work[ROW], block.work[DELTA], block.means[code]
    diagonal, limit = block.diagonal[group], block.limit[group]
    surges = 0
    rate = weight / (before + weight)
    for j in range(len(row)):
        step = row[j] - mean[j]
        surges += diagonal[j] + weight * step * step > limit[j]
        mean[j] += rate * step
        delta[j] = step
    covered = block.covered[code]
    for j in range(len(row)):
        covered[j] = before + weight
    _push(block, group, math.sqrt(before * rate), delta)
    return surges > 0


@inner
def add_gapped(block: Block, code: int, weight: float) -> bool:
    """As `add_complete`, with a weight per feature. The DELTA is left scaled by its weight."""
    group = group_of(block, code)
    row, delta, mean = block.work[ROW], block.work[DELTA], block.means[code]
    diagonal, limit, covered = block.diagonal[group], block.limit[group], block.covered[code]
    surges = 0
    for j in range(len(row)):
        present = row[j] == row[j]
        step = row[j] - mean[j] if present else 0.0
        surges += diagonal[j] + weight * step * step > limit[j]
        rate = weight / (covered[j] + weight)
        mean[j] += rate * step
        delta[j] = math.sqrt(covered[j] * rate) * step
        covered[j] += weight if present else 0.0
    _push(block, group, 1.0, delta)
    return surges > 0


@inline
def _push(block: Block, group: int, factor: float, delta: Floats) -> None:
    slot, diagonal = block.pending[group, int(block.waiting[group])], block.diagonal[group]
    for j in range(len(delta)):
        slot[j] = factor * delta[j]
        diagonal[j] += slot[j] * slot[j]
    block.waiting[group] += 1
    if block.waiting[group] == PENDING:
        _add_products(block.scatter[group], block.pending[group])
        block.waiting[group] = 0


@ordered
def _add_products(scatter: Floats, rows: Floats) -> None:
    """scatter += rows' rows, on and a little above the diagonal. Two by four fit the registers."""
    for pair in range(len(scatter) // 2):
        i = 2 * pair
        upper, lower = scatter[i], scatter[i + 1]
        for four in range(len(rows) // 4):
            k = 4 * four
            r0, r1, r2, r3 = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
            a, b, c, d = r0[i], r1[i], r2[i], r3[i]
            e, f, g, h = r0[i + 1], r1[i + 1], r2[i + 1], r3[i + 1]
            for j in range(padded(i + 2)):
                u, v, w, x, y, z = upper[j], lower[j], r0[j], r1[j], r2[j], r3[j]
                upper[j] = u + a * w + b * x + c * y + d * z
                lower[j] = v + e * w + f * x + g * y + h * z


@ordered
def flush(block: Block) -> None:
    """Add the pending deviations to the scatter."""
    for group in range(len(block.waiting)):
        if block.waiting[group]:
            for slot in range(int(block.waiting[group]), PENDING):
                clear(block.pending[group, slot])
            _add_products(block.scatter[group], block.pending[group])
            block.waiting[group] = 0


@ordered
def settle_owed(block: Block) -> None:
    """Add the variance of imputed values to the scatter."""
    if dot(block.imputed, block.imputed) == 0:
        return
    for group in range(len(block.owed)):
        for i in range(len(block.origin)):
            owed = block.owed[group, i, : i + 1]
            add_multiple(block.scatter[group, i, : i + 1], 1.0, owed)
            block.diagonal[group, i] += owed[i]
            clear(owed)


@ordered
def move_epoch(block: Block, reading: float) -> None:
    """Decay the statistics, so that an event at `reading` has weight 1. A refresh must follow."""
    flush(block)
    settle_owed(block)
    total = totals(block, ALL)[0]
    decay = 2.0 ** ((block.head.epoch - reading) / block.head.half_life)
    block.head.epoch = reading
    if total == 0:
        return
    overall = _floored(decay, total)
    set_multiple(block.imputed, overall, block.imputed)
    for group in range(len(block.keep)):
        factor = _floored(overall, block.weights[group]) if len(block.keep) > 1 else overall
        set_multiple(block.diagonal[group], factor, block.diagonal[group])
        for row in block.scatter[group]:
            set_multiple(row, factor, row)
    for code in range(len(block.weights)):
        factor = _floored(overall, block.weights[code])
        block.weights[code] *= factor
        block.squares[code] *= factor * factor
        set_multiple(block.covered[code], factor, block.covered[code])


@spliced
def _floored(decay: float, weight: float) -> float:
    return max(decay, min(FAINTEST / weight, 1.0))
