"""The image's install steps and command, without Docker: `pytest tests/ops/image_check.py`.

It installs every dependency and compiles every kernel, so it is not among the usual tests.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.broker import ROOT
from tests.support.service import Service

UNPRIVILEGED = ["setpriv", "--reuid=10001", "--regid=10001", "--clear-groups"]


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        source, prefix = Path(folder, "source"), Path(folder, "streamlda")
        (source / "docker").mkdir(parents=True)
        lines = (ROOT / ".dockerignore").read_text().splitlines()
        for name in (line[1:] for line in lines if line.startswith("!")):
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, source / name, ignore=lambda *_: ["__pycache__"])
            else:
                shutil.copy(ROOT / name, source / name)
        plain = {key: value for key, value in os.environ.items() if "NUMBA" not in key}
        if os.getuid() == 0:  # The image's user could not run a Python in root's home.
            plain["PATH"] = f"/usr/bin:{plain['PATH']}"
        subprocess.run([source / "docker/install", prefix], check=True, env=plain)
        shutil.rmtree(source)
        subprocess.run(["chmod", "-R", "a-w", prefix], check=True)
        yield prefix


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        yield Path(folder)


def launcher(prefix, scratch):
    """As in the container: not root, no home, and nothing writable but the scratch folder."""
    environment = ["env", "-i", "-C", "/", "PATH=/usr/bin:/bin", "HOME=/none", f"TMPDIR={scratch}"]
    return [*environment, *(UNPRIVILEGED if os.getuid() == 0 else []), prefix / "bin/streamlda"]


def kernels(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.nbc")}


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--half-life auto --label-window 1h --explain 3 --project",
        "--half-life 500 --pooling 0 --calibrate --priors estimated --client kafka-python",
    ],
)
def test_the_service_runs_unprivileged_and_compiles_nothing(prefix, scratch, broker, flags):
    command, topic = launcher(prefix, scratch), f"image-{scratch.name}"
    feed = ["demo", "--feed-only", "--bootstrap-servers", broker.address, "--topic", topic]
    subprocess.run([*command, *feed, "--seconds", "3"], check=True)
    service = Service(broker.address, topic, scratch, *flags.split(), launcher=command)
    try:
        service.wait_committed(len(broker.read(topic)))
        assert [service.request(path)[0] for path in ("/", "/readyz", "/v1/model")] == [200] * 3
        assert service.request("/v1/predict", broker.read(topic)[0].value())[0] == 200
        service.stop()
    finally:
        service.kill()
    assert kernels(scratch / "streamlda-kernels") == kernels(prefix / "kernels") != set()


def test_without_a_writable_temporary_folder_it_says_so(prefix):
    done = subprocess.run([*launcher(prefix, prefix), "--version"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "must be writable" in done.stderr
