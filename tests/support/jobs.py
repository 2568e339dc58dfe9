"""Launches and watches jobs of several ranks, for the Python tests."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import BINARY, Server, read_reply, wait_until

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")

# Tests may run as root, and on fewer cores than ranks.
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
OVER_TCP = ("--mca", "pml", "ob1", "--mca", "btl", "self,tcp")
ON_LOOPBACK = ("--mca", "btl_tcp_if_include", "lo")
LOCAL_MPIRUN = (*MPIRUN, *OVER_TCP, *ON_LOOPBACK)


def mpi_release() -> int:
    version = subprocess.check_output(["mpirun", "--version"], text=True)
    return int(re.findall(r"(\d+)\.\d", version)[0])


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def descendants(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


class MpiJob(Server):
    """A server on ranks. Leaving its `with` block checks that none of its processes is left."""

    def __init__(self, *args: object, launcher: tuple[str, ...] = ()) -> None:
        super().__init__(*args, program=(*launcher, str(BINARY)))
        self.ranks = [int(pid) for pid in re.findall(r"Joined rank \d+ \(process (\d+)", self.log)]
        self.processes = {self.process.pid, *self.ranks, *descendants(self.process.pid)}

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.terminate()
        try:
            self.wait_for_end()
        finally:
            for pid in filter(is_running, self.processes):
                os.kill(pid, signal.SIGKILL)
            self._folder.cleanup()

    def wait_for_end(self) -> int:
        wait_until(lambda: not any(map(is_running, self.processes)))
        return self.process.wait()

    def begin_endless_answer(self) -> socket.socket:
        connection = self.begin({"prompt": "Once", "n": 8, "max_tokens": None, "ignore_eos": True})
        wait_until(lambda: self.metrics()["requests_running"])
        return connection

    def expect_failure(self, connection: socket.socket) -> None:
        """Call it as a rank is lost. Ten seconds is what the docs promise."""
        start = time.monotonic()
        with connection:
            try:
                status, text = read_reply(connection)
                assert status >= 500 and "rank" in text.lower(), text
            except ConnectionError:
                # Release 5 ends the other ranks before they can reply.
                if self.process.pid in self.ranks or mpi_release() < 5:
                    raise
        wait_until(lambda: not any(map(is_running, self.ranks)))
        assert time.monotonic() - start < 10
        assert self.wait_for_end() != 0
