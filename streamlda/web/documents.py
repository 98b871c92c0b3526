"""The JSON that /v1/model and /v1/predict answer with."""

from typing import Any

import msgspec
import numpy as np

from streamlda.engine.predictions import score_only
from streamlda.engine.view import View
from streamlda.errors import InputError
from streamlda.events.batch import EVENT, Batch
from streamlda.events.decode import Decoder
from streamlda.events.encode import encode_predictions
from streamlda.events.schema import Schema
from streamlda.model.lda import StreamingLDA

MOST_EVENTS = 10_000


def model_document(name: str, model: StreamingLDA) -> dict[str, Any]:
    return {
        "name": name,
        "ready": model.ready,
        "model_version": model.labelled,
        "memory": model.memory or "never",
        "features": list(model.features),
        "classes": list(model.classes),
        "counts": np.asarray(model.counts).tolist(),
        "means": np.asarray(model.means).tolist(),
    }


def predict(view: View, body: bytes) -> bytes:
    """Predictions for one event or a list of them. Raises InputError if any is refused."""
    listed = body.lstrip().startswith(b"[")
    messages = _split(body) if listed else [body]
    if len(messages) > MOST_EVENTS:
        raise InputError(f"the list has {len(messages)} events, and the limit is {MOST_EVENTS}")
    decoder = Decoder(view.settings.events, Schema.from_state(view.schema))
    answers: list[bytes] = []
    for batch in decoder.peek(messages):
        _check(batch, len(answers))
        answers += encode_predictions(*score_only(view.model, view.settings.model, batch))
    return b"[%s]" % b",".join(answers) if listed else answers[0]


def _split(body: bytes) -> list[bytes]:
    try:
        return list(map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw])))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the body is not a JSON list of events: {error}") from None


def _check(batch: Batch, before: int) -> None:
    for row in np.flatnonzero(batch.kinds != EVENT).tolist():
        reason = batch.refusals[row].reason if row in batch.refusals else "it has no features"
        raise InputError(f"event {before + row} cannot be scored: {reason}")
