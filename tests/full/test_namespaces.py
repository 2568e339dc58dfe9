"""Two ranks on two made-up machines: network namespaces, with only a veth pair between them."""

import ctypes
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import BINARY, Server, run
from jobs import MPIRUN, OVER_TCP, MpiJob, needs_mpi

pytestmark = needs_mpi

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"  # 367 MiB at q8.
LIMIT_MIB = 340
OPTIONS = ("--memory-limit", f"{LIMIT_MIB}MiB", "--threads", 1)
ADDRESSES = ("192.0.2.1", "192.0.2.2")  # The namespaces have no route to anywhere else.
NAMES = (f"plait-{os.getpid()}-a", f"plait-{os.getpid()}-b")


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


@contextmanager
def inside(name):
    """This thread's sockets and children are then in that namespace."""

    def enter(file):
        assert ctypes.CDLL(None).setns(file.fileno(), 0) == 0

    with open("/proc/thread-self/ns/net") as outer, open(f"/run/netns/{name}") as inner:
        enter(inner)
        try:
            yield
        finally:
            enter(outer)


@pytest.fixture
def launcher(tmp_path):
    with ExitStack() as cleanup:
        try:
            for name in NAMES:
                ip("netns", "add", name)
                cleanup.callback(ip, "netns", "delete", name)
            ip(
                "-n",
                NAMES[0],
                "link",
                "add",
                "wire",
                "type",
                "veth",
                "peer",
                "wire",
                "netns",
                NAMES[1],
            )
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs iproute2, and the right to make network namespaces: {error}")
        for name, address in zip(NAMES, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            # Open MPI's own processes outlast a cut link until TCP gives up: see docs/scaling.md.
            with inside(name):
                Path("/proc/sys/net/ipv4/tcp_retries2").write_text("5")
            for device in ("lo", "wire"):
                ip("-n", name, "link", "set", device, "up")
        # Takes the place of ssh.
        agent = tmp_path / "agent"
        there = f"ip netns exec {NAMES[1]} unshare --uts"
        agent.write_text(f'#!/bin/sh\nshift\nexec {there} sh -c "hostname b; $*"\n')
        agent.chmod(0o755)
        agent_options = ("--mca", "plm_rsh_agent", str(agent))
        yield (*MPIRUN, *OVER_TCP, *agent_options, "--host", ",".join(ADDRESSES), "-n", "2")


def complete(server):
    reply = server.complete("The capital of France is", max_tokens=16, temperature=0, logprobs=3)
    return reply["choices"]


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def test_they_serve_a_model_that_neither_can_hold_until_their_link_is_cut(launcher, monkeypatch):
    with Server(MODEL) as alone:
        expected = complete(alone)
    assert "Paris" in expected[0]["text"]
    assert "does not fit" in run("generate", MODEL, "--prompt", "a", *OPTIONS).stderr

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with inside(NAMES[0]), MpiJob(MODEL, *OPTIONS, launcher=launcher) as job:
        for name, pid in zip(NAMES, job.ranks, strict=True):
            assert ip("netns", "identify", str(pid)).strip() == name
            assert Path(f"/proc/{pid}/exe").samefile(BINARY)
        assert complete(job) == expected
        peaks = [peak_mib(pid) for pid in job.ranks]
        print(f"peaks of {peaks[0]:.0f} and {peaks[1]:.0f} MiB, under {LIMIT_MIB}")
        assert max(peaks) < LIMIT_MIB

        job.processes |= {int(pid) for pid in ip("netns", "pids", NAMES[1]).split()}
        connection = job.begin_endless_answer()
        ip("-n", NAMES[1], "link", "set", "wire", "down")
        job.expect_failure(connection)
