"""Latency seen by a read_committed reader, beside a transactional pass-through loop."""

import argparse
import itertools
import time

import numpy as np

from benchmarks import rig
from tests.support.streams import gaussian, messages

SETTLING_SECONDS = 2


def latencies(broker, arguments, source, sink, rate, seconds):
    """Milliseconds from each event's timestamp to the moment when its answer can be read."""
    events = itertools.cycle(messages(*gaussian(20_000, 32, 5)))
    producer, found = broker.producer(linger_ms=1), []
    with rig.running(arguments):
        broker.write(source, [next(events)])
        rig.wait_for(lambda: broker.partitions(sink) and rig.committed(broker, sink), 300)
        reader = broker.consumer(sink)
        start, sent = time.time(), 0
        while (now := time.time()) < start + SETTLING_SECONDS + seconds:
            for _ in range(int((now - start) * rate) - sent):
                producer.produce(source, next(events))
                sent += 1
            answers = reader.consume(5000, 0.002)
            if now > start + SETTLING_SECONDS:
                seen = time.time() * 1000
                found += [seen - answer.timestamp()[1] for answer in answers]
        reader.close()
        producer.flush()
    assert len(found) > 0.9 * rate * seconds, "it did not keep up"
    return found


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args(arguments)
    print("| Events a second | Ours p50, p99 ms | Pass-through p50, p99 ms | p99 ratio |")
    print("|---|---|---|---|")
    with rig.local_broker(warm=False) as broker:
        for rate in 100, 10_000:
            ours, theirs = [], []
            for _, found in itertools.product(range(options.repeats), (ours, theirs)):
                source = broker.topic()
                if found is ours:
                    command, sink = rig.product(broker, source)
                else:
                    command, sink = rig.peer(broker, source, "transactional pass-through")
                found += latencies(broker, command, source, sink, rate, options.seconds)
            (a, b), (c, d) = (np.percentile(found, [50, 99]) for found in (ours, theirs))
            print(f"| {rate:,} | {a:.0f}, {b:.0f} | {c:.0f}, {d:.0f} | {b / d:.2f} |", flush=True)


if __name__ == "__main__":
    main()
