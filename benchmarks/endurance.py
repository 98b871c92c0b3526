"""Long runs: memory and speed over 50 million events, and 10 million events that wait."""

import argparse
import itertools
import os
import shutil
import time

import orjson

from benchmarks import rig
from tests.support.broker import free_port
from tests.support.streams import gaussian, messages

PARTS = 10


def soak(broker, total):
    """Each tenth is written and then read, and Kafka drops what has been read to save disk."""
    values, labels = gaussian(200_000, 32, 5)
    events, size = list(messages(values.round(3), labels)), total // PARTS
    source = broker.topic(segment_bytes=2**28)
    arguments, sink = rig.product(broker, source)
    with rig.running(arguments) as process:
        rig.wait_for(lambda: broker.partitions(sink), 300)
        for part in range(PARTS):
            started, cpu, before = (
                time.time(),
                rig.cpu_seconds(process),
                rig.committed(broker, sink),
            )
            broker.write(source, itertools.islice(itertools.cycle(events), size))
            while rig.committed(broker, sink) < before + size:
                assert process.poll() is None
                time.sleep(0.05)
            rate, cpu = size / (time.time() - started), rig.cpu_seconds(process) - cpu
            print(
                f"{(part + 1) * size:>11,} events: {rate / 1000:.0f} thousand a second beside the "
                f"feed, {1e6 * cpu / size:.1f} µs of CPU, {process.memory_info().rss / 1e6:.0f} MB",
                flush=True,
            )
            rig.drop_before(broker, source, part * size)
            rig.drop_before(broker, sink, part * size)


def waiting(broker, total):
    """Events with random ids and no label yet; then a restart with the disk, and one without."""
    features = [orjson.dumps(row) for row in gaussian(100_000, 32, 2)[0].round(3).tolist()]
    source, port = broker.topic(), free_port()
    broker.write(source, messages(*gaussian(100, 32, 2)))
    rows = itertools.islice(itertools.cycle(features), total)
    template = b'{"id":"%s","features":%s}'
    broker.write(source, (template % (os.urandom(16).hex().encode(), row) for row in rows))
    arguments, _ = rig.product(broker, source, "--label-window", "1d", port=port)
    for step in "filling", "restart with the disk", "restart without it":
        if step == "restart without it":
            shutil.rmtree(broker.folder / "state")
        with rig.running(arguments) as process:
            started, peak = time.time(), 0
            while rig.scrape(port, "streamlda_waiting_events")[0] < total:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.25)
            seconds, peak = time.time() - started, max(peak, process.memory_info().rss)
            process.terminate()
            process.wait()
        disk = sum(path.stat().st_size for path in (broker.folder / "state").rglob("*"))
        print(f"{step}: {seconds:.1f} s, peak {peak / 1e6:.0f} MB, disk {disk / 1e9:.1f} GB")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=int, default=50_000_000, help="events; 0 skips it")
    parser.add_argument("--waiting", type=int, default=10_000_000, help="events; 0 skips it")
    options = parser.parse_args(arguments)
    for run, total in (soak, options.soak), (waiting, options.waiting):
        if total:
            with rig.local_broker(warm=False) as broker:
                run(broker, total)


if __name__ == "__main__":
    main()
