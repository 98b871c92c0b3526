"""Why a message is refused."""

from collections.abc import Collection
from itertools import islice

from streamlda.events.batch import Refusal

BAD_JSON = "bad_json"
BAD_ROW = "bad_row"
BAD_ID = "bad_id"
BAD_LABEL = "bad_label"
BAD_TIME = "bad_time"
CLASS_LIMIT = "class_limit"
JOINING_OFF = "joining_off"
NO_FEATURES = "no_features"
OUT_OF_RANGE = "out_of_range"
REGISTRY = "registry"
TOO_DEEP = "too_deep"
TOO_LARGE = "too_large"
TOO_MANY_FEATURES = "too_many_features"
WRONG_LENGTH = "wrong_length"
WRONG_TYPE = "wrong_type"

MAX_REASON = 400


class RefusedError(Exception):
    """Raised with a code and a reason. It ends one message, never the stream."""

    @property
    def refusal(self) -> Refusal:
        code, reason = self.args
        return Refusal(code, reason[:MAX_REASON])


def show(value: object) -> str:
    """A user's value, short and on one line."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def show_all(names: Collection[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(show, islice(names, most))) + rest
