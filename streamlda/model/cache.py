"""The factors of each regularised covariance, and the class means that they whiten."""

import math

from streamlda.arrays import Floats
from streamlda.model.ahead import queue_step
from streamlda.model.inner import inline, inner, ordered, short, spliced
from streamlda.model.layout import DELTA, FILL, GAIN, PULL, STEP, SUMS, Block, padded
from streamlda.model.statistics import blend, flush, group_of, totals
from streamlda.model.triangular import (
    add_multiple,
    clear,
    factorise,
    plan_step,
    step_root,
    step_whites,
    whiten,
)


@short
def divisor(block: Block, group: int) -> float:
    """What turns the regularised scatter into a covariance."""
    weight = totals(block, group)[1] if block.head.unbiased else totals(block, group)[0]
    return float(block.keep[group] * weight + block.held[group])


@ordered
def rebuild(block: Block) -> None:
    """Compute the cache from the statistics and the regulariser, in O(d^3)."""
    flush(block)
    least = block.work[STEP]
    for group in range(len(block.keep)):
        root = block.root[group]
        for i in range(len(root)):
            clear(root[i, : padded(i + 1)])
            for source in range(len(block.keep)):
                share = block.keep[group] * blend(block, group, source)
                if share > 0:
                    add_multiple(root[i, : i + 1], share, block.scatter[source, i])
            root[i, i] += block.ridge[group, i]
            least[i] = block.ridge[group, i] if block.scale[i] > 0 else 0.0
        block.log_det[group] = factorise(
            root, block.precision[group], least, block.work[GAIN], block.work[SUMS]
        )
    for code in range(len(block.weights)):
        _whiten_mean(block, code)
    block.head.factored = 1


@inline
def _whiten_mean(block: Block, code: int) -> None:
    scaled, mean = block.work[FILL], block.means[code]
    for j in range(len(scaled)):
        scaled[j] = block.scale[j] * mean[j]
    whiten(block.root[group_of(block, code)], scaled, block.centres[code])


@spliced
def follow_white(block: Block, code: int, weight: float, rate: float) -> None:
    """Follow an LDA's step, given the whitened deviation in STEP and the mean's rate of change."""
    add_multiple(block.centres[code], rate, block.work[STEP])
    _step(block, group_of(block, code), weight, block.centres)


@inner
def follow(block: Block, code: int, weight: float) -> None:
    """Follow any step that added `weight` times the square of DELTA to the class's scatter."""
    for group in range(len(block.keep)):
        share = blend(block, group, group_of(block, code))
        if share > 0:
            whiten(block.root[group], block.work[DELTA], block.work[STEP])
            first, last = (group, group + 1) if len(block.keep) > 1 else (0, len(block.weights))
            _step(block, group, share * weight, block.centres[first:last])
    _whiten_mean(block, code)


@inline
def _step(block: Block, group: int, weight: float, centres: Floats) -> None:
    gain, pull = block.work[GAIN], block.work[PULL]
    weight *= block.keep[group]
    growth = plan_step(block.precision[group], block.work[STEP], weight, gain, pull)
    if len(block.keep) > 1:
        block.log_det[group] += math.log(growth)
    if block.head.ahead:
        queue_step(block)
    else:
        step_root(block.root[group], gain, pull, block.work[SUMS])
    step_whites(centres, gain, pull)
