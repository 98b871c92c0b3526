"""Timing a process from topic to topic, by watching what it commits."""

import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from contextlib import contextmanager
from typing import NamedTuple

import confluent_kafka as ck
import orjson
import psutil
from confluent_kafka.admin import OffsetSpec

from tests.support.broker import ROOT, Broker, wait_for
from tests.support.service import STREAMLDA
from tests.support.streams import gaussian, messages

WARM_SHARE = 0.1
WARMING_ROUNDS = 4
LONGEST_RUN_SECONDS = 240


class Timing(NamedTuple):
    rate: float
    """Messages a second."""
    cpu: float
    """Microseconds of the process's own CPU time for each message."""
    memory: float
    """Resident MB at the end."""


@contextmanager
def local_broker(warm=True):
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        if warm:
            _warm(broker)
        yield broker


def _warm(broker):
    """A new JVM compiles on the cores being timed, which would slow whoever went first."""
    source, events = broker.topic(), list(messages(*gaussian(1000, 32, 5))) * 600
    broker.write(source, events)
    for _ in range(WARMING_ROUNDS):
        for arguments, sink in product(broker, source), peer(broker, source, "pass-through"):
            time_contender(broker, arguments, sink, len(events))
            broker.delete(sink)
    broker.delete(source)


@contextmanager
def running(arguments):
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(arguments, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT)
        try:
            yield process
        except BaseException:
            log.seek(0)
            print(log.read().decode()[-3000:], file=sys.stderr)
            raise
        finally:
            if process.is_running():
                process.kill()
            process.wait()


def product(broker, source, *flags, name=None, port=0):
    """The command line of `streamlda run` under a new name, and the topic of its predictions."""
    name = name or f"m{uuid.uuid4().hex[:8]}"
    where = "--bootstrap-servers", broker.address, "--topic", source, "--name", name
    own = "--http", f"127.0.0.1:{port}", "--state-dir", broker.folder / "state"
    return [*STREAMLDA, "run", *where, *own, *flags], f"{name}.predictions"


def peer(broker, source, name, classes=2, python=sys.executable):
    sink = broker.topic()
    route = broker.address, source, sink, str(classes)
    return [python, "-m", "benchmarks.loops", name, *route], sink


def committed(broker, topic, partitions=1):
    """The end offsets that a read_committed reader sees. Markers add ten or so a second."""
    asked = {ck.TopicPartition(topic, n): OffsetSpec.latest() for n in range(partitions)}
    futures = broker.admin.list_offsets(asked, isolation_level=ck.IsolationLevel.READ_COMMITTED)
    try:
        return sum(future.result().offset for future in futures.values())
    except ck.KafkaException:  # The topic is still being created.
        return 0


def drop_before(broker, topic, offset):
    for future in broker.admin.delete_records([ck.TopicPartition(topic, 0, offset)]).values():
        future.result()


def scrape(port, *names):
    """The sum of each metric's samples, or zeros while nothing listens."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
            text = response.read().decode()
    except OSError:
        text = ""
    return [sum(map(float, re.findall(rf"(?m)^{name}\b.* (\S+)$", text))) for name in names]


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def time_to(progress, total, *processes, every=0.02):
    """The pace from the first tenth of the work to its end, which leaves out starting up."""
    deadline = time.monotonic() + LONGEST_RUN_SECONDS

    def mark(goal):
        while (done := progress()) < goal:
            assert all(process.poll() is None for process in processes), "the process has exited"
            assert time.monotonic() < deadline, f"it is stuck at {done} of {total}"
            time.sleep(every)
        return min(done, total), time.perf_counter(), cpu_seconds(*processes)

    count, seconds, cpu = (
        b - a for a, b in zip(mark(WARM_SHARE * total), mark(total), strict=True)
    )
    memory = max(process.memory_info().rss for process in processes)
    return Timing(count / seconds, 1e6 * cpu / count, memory / 1e6)


def time_contender(broker, arguments, sink, total, partitions=1):
    with running(arguments) as process:
        wait_for(lambda: process.poll() is not None or broker.partitions(sink), 300)
        timing = time_to(lambda: committed(broker, sink, partitions), total, process)
        time.sleep(0.3)  # For the last commit, which the markers hid.
    return timing


def last_answers(broker, sink, total):
    """The last tenth of the answers, having checked that every event has one, in order."""
    values = [message.value() for message in broker.scan(sink)]
    assert len(values) == total, f"{len(values)} answers to {total} events"
    first = total * 9 // 10
    answers = [orjson.loads(value) for value in values[first:]]
    assert [answer["id"] for answer in answers] == [f"e{n}" for n in range(first, total)]
    return answers
