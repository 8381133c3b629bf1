import os
import random
import socket
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"
matplotlib.use("agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def seeded_generators(monkeypatch):
    """Seed the global generators, and the entropy of NumPy generators created without a seed."""
    random.seed(0)
    np.random.seed(0)
    monkeypatch.setattr(np.random.bit_generator, "randbits", random.Random(0).getrandbits)


@pytest.fixture(autouse=True)
def default_matplotlib_settings():
    """cocopp and iohinspector change matplotlib's global settings."""
    matplotlib.rcdefaults()


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    get_address_info = socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        if host not in (None, "localhost", "127.0.0.1", "::1", socket.gethostname()):
            pytest.fail(f"a test tried to resolve the remote host {host}")
        return get_address_info(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Call `btb` in this process, and return its status, stdout and stderr."""
    from btb_suite._cli import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["btb", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return subprocess.CompletedProcess(arguments, exit_info.value.code, *capsys.readouterr())

    return run_command
