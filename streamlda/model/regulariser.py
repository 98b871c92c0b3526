"""Shrinkage and the other safeguards, renewed on a schedule that follows the event count.

Between refreshes the regulariser is constant, so each event is a rank-one step for the cache.
Only features in use count towards the schedule, so making room for a feature changes nothing.
"""

import math

from streamlda.model.cache import rebuild
from streamlda.model.inner import inline, ordered, spliced
from streamlda.model.layout import ABSENT, AUTO_SHRINKAGE, NORMS, RESIDUAL, Block
from streamlda.model.statistics import ALL, SURGE, blend, settle_owed, totals

ULPS = 4 * 2.0**-52
"""Spread below this share of a feature's size is rounding."""
SMALLEST_VARIANCE = 1e-200
FADED = 100.0
"""Automatic shrinkage is gone at this many events per feature."""
LEAST = 1e-12
LEAST_COLLINEAR = 1e-7
"""The least automatic shrinkage of collinear features, whose rounding would otherwise show."""
CLOSED = 0.99
"""A feature that covers this much of every class's weight is treated as covering it all."""
YOUNG = 10.0
"""A feature that most events lacked is used once it has about this many values to spare."""

# Rows of Block.work, while a refresh runs. A rebuild leaves these alone.
_SCATTER, _NOISE, _APART = ABSENT, NORMS, RESIDUAL


@ordered
def refresh(block: Block) -> None:
    settle_owed(block)
    weight, free, squares = totals(block, ALL)
    block.head.factored = block.head.lined = block.head.gapped = 0
    block.head.ahead = block.head.queued = 0
    if weight == 0:
        return
    used = 0
    for j in range(block.head.features):
        _close_gaps(block, j)
        _rebase(block, j)
        _survey(block, j, weight, squares / weight)
        used += block.scale[j] > 0
    block.head.used = used
    block.head.due = block.head.events + _interval(block, used, free * weight / squares)
    divisor = free if block.head.unbiased and free > 0 else weight
    if _shrink_all(block, divisor, LEAST) < LEAST_COLLINEAR and _is_automatic(block):
        rebuild(block)
        if _is_collinear(block):
            _shrink_all(block, divisor, LEAST_COLLINEAR)
        block.head.factored = 0


@inline
def _is_automatic(block: Block) -> bool:
    return bool(block.head.shrinkage == AUTO_SHRINKAGE)


@spliced
def _is_collinear(block: Block) -> bool:
    """Whether the other features leave next to nothing of some feature's variance."""
    for group in range(len(block.keep)):
        for i in range(block.head.features):
            for j in range(i + 1):
                inflation = block.precision[group, i] * block.diagonal[group, j]
                if inflation * block.root[group, i, j] ** 2 * LEAST_COLLINEAR > 1:
                    return True
    return False


@ordered
def _shrink_all(block: Block, divisor: float, least: float) -> float:
    """Shrink each covariance by at least `least`. Returns the smallest amount used."""
    smallest = 1.0
    for group in range(len(block.keep)):
        _shrink(block, group, divisor, least)
        smallest = min(smallest, 1 - block.keep[group])
    return smallest


@spliced
def _close_gaps(block: Block, j: int) -> None:
    """Fill a feature's last small gaps with its own variance, which brings back the fast path."""
    for code in range(len(block.weights)):
        if block.covered[code, j] < CLOSED * block.weights[code]:
            block.head.gapped = 1
            return
    covered = gap = 0.0
    for code in range(len(block.weights)):
        covered += block.covered[code, j]
        gap += block.weights[code] - block.covered[code, j]
        block.covered[code, j] = block.weights[code]
    for group in range(len(block.keep)):
        added = block.diagonal[group, j] * gap / covered
        block.scatter[group, j, j] += added
        block.diagonal[group, j] += added


@spliced
def _rebase(block: Block, j: int) -> None:
    """Move the origin to the heaviest class's mean. Classes that lack the feature get the mean.

    The shift is what the origin really moved after rounding, so the caller must be `ordered`.
    """
    heaviest = 0
    for code in range(len(block.weights)):
        if block.covered[code, j] > block.covered[heaviest, j]:
            heaviest = code
    origin = block.origin[j] + block.means[heaviest, j]
    shift, block.origin[j] = origin - block.origin[j], origin
    total = moment = 0.0
    for code in range(len(block.weights)):
        block.means[code, j] -= shift
        total += block.covered[code, j]
        moment += block.covered[code, j] * block.means[code, j]
    for code in range(len(block.weights)):
        if block.covered[code, j] == 0:
            known = total > 0 and block.weights[code] > 0
            block.means[code, j] = moment / total if known else 0.0


@spliced
def _survey(block: Block, j: int, weight: float, typical: float) -> None:
    """Decide whether a feature is used, and note its pooled scatter and its rounding noise."""
    covered = spare = reach = scatter = 0.0
    for code in range(len(block.weights)):
        covered += block.covered[code, j]
        spare += max(block.covered[code, j] / typical - 1, 0.0)
        reach = max(reach, abs(block.means[code, j]))
    for group in range(len(block.keep)):
        scatter += block.diagonal[group, j]
    noise = max((ULPS * (abs(block.origin[j]) + reach)) ** 2, SMALLEST_VARIANCE)
    sparse = covered < weight / 2
    for group in range(len(block.keep)):
        growth = 1.1 if sparse else SURGE
        block.limit[group, j] = max(growth * block.diagonal[group, j], noise * covered)
    # A feature that differs only between classes gets a spread that shrinks as that keeps true.
    flat = scatter <= noise * covered
    apart = reach * reach * typical / SURGE if flat and reach * reach > noise else 0.0
    unused = (flat and apart == 0) or (sparse and spare < YOUNG)
    block.scale[j] = 0.0 if unused else math.sqrt(min(covered / weight, 1.0))
    block.work[_SCATTER, j] = apart if flat else scatter
    block.work[_NOISE, j], block.work[_APART, j] = noise, apart


@spliced
def _shrink(block: Block, group: int, pooled_divisor: float, least: float) -> None:
    weight, free, squares = totals(block, group)
    events = free * weight / squares if free > 1e-9 * weight else 0.0
    automatic = _is_automatic(block)
    amount = automatic_shrinkage(block.head.used, events) if automatic else block.head.shrinkage
    amount = max(amount, least) if events > 0 else 1.0
    divisor = free if block.head.unbiased and events > 0 else weight
    block.keep[group], block.held[group] = 1 - amount, amount * divisor
    for j in range(block.head.features):
        own, pooled = 0.0, block.work[_SCATTER, j] * (divisor / pooled_divisor)
        for source in range(len(block.keep)):
            own += blend(block, group, source) * block.diagonal[source, j]
        if block.work[_APART, j] > 0:
            block.ridge[group, j] = pooled
        elif own <= block.work[_NOISE, j] * weight * block.scale[j] ** 2:
            block.ridge[group, j] = pooled * max(amount, 1 / (1 + events))
        else:
            block.ridge[group, j] = amount * (pooled if automatic else own)


@spliced
def automatic_shrinkage(features: int, events: float) -> float:
    """As much as one uncorrelated event per feature, tapering to nothing."""
    if features == 0:
        return 1.0
    return features / (features + events) * max(1 - events / (FADED * features), 0.0)


@spliced
def _interval(block: Block, used: int, events: float) -> int:
    """Events until the next refresh: 1 while that is cheap, then a share of those remembered."""
    if block.head.events < min(1024, 2**21 // max(used, 1) ** 3):
        return 1
    if block.head.shrinkage > 0 and used <= 16:
        return 1
    longest = max(1024, 16 * used) if block.head.shrinkage <= 0 else 4 * used
    return max(1, int(min(events / 2, max(4 * used, events / 8), longest)))
