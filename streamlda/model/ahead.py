"""Several steps for each pass over a root that is too large for the processor's cache.

The next few events are whitened together, and then follow each step as the class means do. The
root takes those steps afterwards, in the pass that whitens the next few. Until then it is stale,
so a window holds only events that need nothing else from it: complete ones, under plain LDA.
"""

from streamlda.arrays import Floats, Ints
from streamlda.model.inner import inner, spliced
from streamlda.model.layout import GAIN, PULL, ROW, WHITE, Block, carve, padded
from streamlda.model.statistics import load_row
from streamlda.model.triangular import clear, four_dots, set_multiple, step_four, step_whites

WIDE = 256
"""From this many features on, the root outgrows a cache of about 256 kB."""

_WINDOW = 8
# Where each group of _WINDOW rows starts. They borrow Block.basis, which is idle here.
_ROWS, _WHITES, _GAINS, _PULLS, _SUMS = range(0, 5 * _WINDOW, _WINDOW)


@inner
def whiten_ahead(buffer: Floats, values: Floats, rows: Ints) -> bool:
    """Move on to the first of these rows, and say whether it is now in WHITE.

    If not, the root is up to date. A program must end with a call that has no rows.
    """
    block = carve(buffer)
    block.head.ahead = max(block.head.ahead - 1, 0)
    if not block.head.ahead:
        _open_window(block, values, rows)
    if block.head.ahead:
        set_multiple(block.work[WHITE], 1.0, block.basis[0, _WHITES + block.head.ahead - 1])
    return bool(block.head.ahead)


@spliced
def _open_window(block: Block, values: Floats, rows: Ints) -> None:
    head, desk, root = block.head, block.basis[0], block.root[0]
    count = 0
    if head.factored and not head.gapped and len(block.keep) == 1 and len(rows) > 1:
        while count < min(_WINDOW, len(rows)) and load_row(block, values[rows[count]]):
            set_multiple(desk[_ROWS + count], 1.0, block.work[ROW])
            count += 1
    for step in range(head.queued):
        clear(desk[_SUMS + step])
    for four in range(len(root) // 4 if count or head.queued else 0):
        top = 4 * four
        for step in range(head.queued):
            step_four(root, top, desk[_GAINS + step], desk[_PULLS + step], desk[_SUMS + step])
        for event in range(count):
            # Last first, so that those still to come are always the leading rows.
            white = desk[_WHITES + count - 1 - event]
            four_dots(root, top, desk[_ROWS + event], padded(top + 4), white)
    head.ahead, head.queued = count, 0


@spliced
def queue_step(block: Block) -> None:
    """Apply the planned step to the rest of the window, and keep it for the root."""
    head, desk, gain, pull = block.head, block.basis[0], block.work[GAIN], block.work[PULL]
    step_whites(desk[_WHITES : _WHITES + head.ahead - 1], gain, pull)
    set_multiple(desk[_GAINS + head.queued], 1.0, gain)
    set_multiple(desk[_PULLS + head.queued], 1.0, pull)
    head.queued += 1
