"""Every speed benchmark in turn, each in a process of its own. Run nothing else meanwhile."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

# Quix Streams needs an older confluent-kafka than the product does.
QUIX = Path(sys.prefix, "quix")
OTHERS = "latency", "library", "adapter", "replay", "features", "operations", "workers", "endurance"


def quix_python():
    python = QUIX / "bin/python"
    if not python.exists():
        venv.create(QUIX, with_pip=True)
    packages = "quixstreams==3.28.1", "river==0.28.0"
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with the real streams")
    data = parser.parse_args().data
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # One core for each contender.
    service = [
        "service",
        "--quix-python",
        quix_python(),
        *(["--data", Path(data).resolve()] if data else []),
    ]
    for name, *arguments in service, *([other] for other in OTHERS):
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


if __name__ == "__main__":
    main()
