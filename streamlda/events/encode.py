"""Predictions to messages."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import is_not
from typing import Any

import msgspec
import numpy as np

from streamlda.arrays import Floats, Ints


class _Prediction(msgspec.Struct, gc=False):
    id: str | None
    prediction: str | None
    posterior: object
    model_version: int


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise NotImplementedError(f"cannot encode a {type(value).__name__}")


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def encode_predictions(
    ids: Sequence[str | None],
    classes: tuple[str, ...],
    posterior: Floats,
    versions: Ints,
    extras: Mapping[str, Sequence[object]],
) -> list[bytes]:
    """One JSON message per row of `posterior` (n, K), where a row of NaN means not ready.

    Each key of `extras` adds a field to the rows where its value is not None.
    """
    winners, posteriors = _decisions(classes, posterior)
    predictions = map(_Prediction, ids, winners, posteriors, versions.tolist())
    messages = _encoder.encode_lines(predictions).split(b"\n")  # JSON escapes any in a string.
    messages.pop()
    for name, column in extras.items():
        key = _encoder.encode(name)
        for row in compress(range(len(messages)), map(is_not, column, repeat(None))):
            messages[row] = b"%b,%b:%b}" % (messages[row][:-1], key, _encoder.encode(column[row]))
    return messages


def _decisions(classes: tuple[str, ...], posterior: Floats) -> tuple[list[Any], Iterable[Any]]:
    if not posterior.size:
        return [None] * len(posterior), repeat(None)
    winners = np.array(classes, object)[posterior.argmax(axis=1)].tolist()
    # Made as they are encoded, so that their memory is reused.
    shares = iter(posterior.ravel().data)
    posteriors = map(_posterior_type(classes), *[shares] * len(classes))
    not_ready = np.isnan(posterior[:, 0]).nonzero()[0].tolist()
    if not not_ready:
        return winners, posteriors
    listed = list(posteriors)
    for row in not_ready:
        winners[row] = listed[row] = None
    return winners, listed


@lru_cache(8)
def _posterior_type(classes: tuple[str, ...]) -> Any:
    names = {f"c{index}": name for index, name in enumerate(classes)}
    try:
        return msgspec.defstruct("Posterior", list(names), rename=names, gc=False)
    except ValueError:  # A struct cannot have a key that needs escaping.
        return lambda *shares: dict(zip(classes, shares, strict=True))
