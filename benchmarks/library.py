"""The library beside River's Hoeffding tree, Vowpal Wabbit and scikit-learn.

Run `python -m benchmarks.library [--shapes 32x5 ...] [--modes]`. Times are microseconds per event,
the best of several interleaved runs. Each peer gets its input in the form that it reads fastest.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from river.tree import HoeffdingTreeClassifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from streamlda import StreamingLDA
from streamlda.arrays import Floats, Ints

SHAPES = ["8x2", "32x5", "128x10", "512x20", "50x3"]
ROUNDS = 10
SINGLE_CALLS = 500
FLOOR = "the Gram product alone"
Job = tuple[Callable[[], object], int]
"""What to run, and how many events that is."""


def gaussian_stream(features: int, classes: int) -> tuple[Floats, Ints]:
    random, rows = np.random.default_rng(0), min(max(4_000_000 // features, 20_000), 200_000)
    y = random.integers(classes, size=rows)
    means = random.normal(size=(classes, features)) * 2 / math.sqrt(features)
    return means[y] + random.normal(size=(rows, features)), y


def race(jobs: dict[str, Job]) -> dict[str, float]:
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(ROUNDS):
        for name, (run, events) in jobs.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], (time.perf_counter() - start) / events * 1e6)
    return best


def tree_job(X: Floats, y: Ints) -> Job:
    events = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]

    def run() -> None:
        tree = HoeffdingTreeClassifier()
        for x, label in events:
            tree.predict_proba_one(x)
            tree.learn_one(x, label)

    return run, len(events)


def wabbit_job(X: Floats, y: Ints, folder: Path) -> Job:
    """Vowpal Wabbit reading its own text file, with no Python in the loop."""
    from vowpalwabbit import Workspace

    line = "%d | " + " ".join(f"{column}:%.6g" for column in range(X.shape[1]))
    np.savetxt(path := folder / "events.vw", np.column_stack([y + 1, X]), line)
    settings = f"--oaa {y.max() + 1} --probabilities --loss_function logistic --quiet -d {path}"
    return lambda: Workspace(settings).finish(), len(y)


def one_by_one(predict: Callable[[Floats], object], X: Floats) -> Job:
    rows = [X[row : row + 1] for row in range(SINGLE_CALLS)]
    return lambda: [predict(row) for row in rows], SINGLE_CALLS


def require_agreement(
    model: StreamingLDA, peer: LinearDiscriminantAnalysis, X: Floats, y: Ints
) -> None:
    """What is timed must be right. Shrinkage is the only difference, and it is off here."""
    unshrunk = StreamingLDA(shrinkage=0)
    last = unshrunk.predict_then_learn(np.vstack([X, X[:1]]), [*y.tolist(), None])[-1:]
    np.testing.assert_allclose(last, peer.predict_proba(X[:1]), atol=1e-9)
    np.testing.assert_allclose(unshrunk.predict_proba(X), peer.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(model.covariance_matrix, peer.covariance_, atol=1e-9)


def against_peers(X: Floats, y: Ints, folder: Path) -> None:
    model, peer = StreamingLDA().learn(X, y), LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    require_agreement(model, peer, X, y)
    few = len(y) // 10
    contests: dict[str, dict[str, Job]] = {
        "predict_then_learn": {
            "streamlda": (lambda: StreamingLDA().predict_then_learn(X, y), len(y)),
            "River tree": tree_job(X[:few], y[:few]),
            "Vowpal Wabbit": wabbit_job(X[:few], y[:few], folder),
        },
        "learn, ready to score": {
            "streamlda": (lambda: StreamingLDA().learn(X, y).predict_proba(X[:1]), len(y)),
            "scikit-learn": (lambda: LinearDiscriminantAnalysis(solver="lsqr").fit(X, y), len(y)),
            FLOOR: (lambda: X.T @ X, len(y)),
        },
        "predict_proba, all rows": {
            "streamlda": (lambda: model.predict_proba(X), len(y)),
            "scikit-learn": (lambda: peer.predict_proba(X), len(y)),
        },
        "predict_proba, one row": {
            "streamlda": one_by_one(model.predict_proba, X),
            "scikit-learn": one_by_one(peer.predict_proba, X),
        },
    }
    for title, jobs in contests.items():
        times = race(jobs)
        listed = ", ".join(f"{name} {value:.3g}" for name, value in times.items())
        ours = times.pop("streamlda")
        times.pop(FLOOR, None)  # No peer, but the least that any exact fit must do.
        print(f"  {title:24} {min(times.values()) / ours:5.1f}x   {listed}", flush=True)


def against_plain(X: Floats, y: Ints) -> None:
    """What each mode costs in `predict_then_learn`."""
    holed = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    sparse = [label if row % 100 == 0 else None for row, label in enumerate(y.tolist())]
    cases: dict[str, Callable[[], object]] = {
        "plain": lambda: StreamingLDA().predict_then_learn(X, y),
        "1% labelled": lambda: StreamingLDA().predict_then_learn(X, sparse),
        "half_life=1000": lambda: StreamingLDA(1000).predict_then_learn(X, y),
        "10% missing": lambda: StreamingLDA().predict_then_learn(holed, y),
        "calibrate": lambda: StreamingLDA(calibrate=True).predict_then_learn(X, y),
        "pooling=0": lambda: StreamingLDA(pooling=0).predict_then_learn(X, y),
        "pooling=0.5": lambda: StreamingLDA(pooling=0.5).predict_then_learn(X, y),
        "auto": lambda: StreamingLDA("auto").predict_then_learn(X, y),
    }
    times = race({name: (run, len(y)) for name, run in cases.items()})
    for name, value in times.items():
        print(f"  {name:16} {value:8.3g}   {value / times['plain']:4.1f}x the time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, help="features x classes")
    parser.add_argument("--modes", action="store_true", help="time each mode against plain LDA")
    arguments = parser.parse_args()
    for shape in arguments.shapes:
        X, y = gaussian_stream(*map(int, shape.split("x")))
        print(f"{shape}, {len(y):,} events")
        if arguments.modes:
            against_plain(X, y)
        else:
            with tempfile.TemporaryDirectory() as folder:
                against_peers(X, y, Path(folder))


if __name__ == "__main__":
    main()
