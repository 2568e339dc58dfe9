"""Ranks as real processes, on Open MPI."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BINARY, MODELS, run
from jobs import LOCAL_MPIRUN, MpiJob, needs_mpi

MODEL = MODELS / "llama"
PLUGIN = BINARY.parent / "libplait_mpi.so"
TWO = ("--tensor-parallel-shards", 2, "--threads", 1)
GENERATE = ("--prompt", "it's : a 'test'", "--max-tokens", "12", "--seed", "1", "--threads", "1")


def answers(server):
    reply = server.complete("Once upon a time " * 40, n=2, max_tokens=8, seed=1, logprobs=3)
    return reply["choices"]


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def mpirun_two(first, second):
    first, second = (shlex.join(map(str, words)) for words in (first, second))
    line = f'[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec {first}; exec {second}'
    command = [*LOCAL_MPIRUN, "-n", "2", "sh", "-c", line]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@needs_mpi
def test_its_own_ranks_answer_as_one_sleep_when_idle_and_stop_on_ctrl_c(server):
    with MpiJob(MODEL, *TWO) as job:
        assert len(job.ranks) == 2 and job.ranks[0] == job.process.pid
        assert answers(job) == answers(server)
        before = sum(map(cpu_seconds, job.processes))
        time.sleep(1)
        assert sum(map(cpu_seconds, job.processes)) - before < 0.2
        job.process.send_signal(signal.SIGINT)
        assert job.wait_for_end() == 0, job.log


@needs_mpi
def test_generate_prints_the_same_text_on_three_ranks():
    done = run("generate", MODEL, *GENERATE, "--tensor-parallel-shards", 3)
    assert (done.returncode, done.stdout) == (0, run("generate", MODEL, *GENERATE).stdout)


@needs_mpi
def test_under_mpirun_it_joins_over_tcp_and_a_killed_rank_ends_the_job(server):
    with MpiJob(MODEL, "--threads", 1, launcher=(*LOCAL_MPIRUN, "-n", "3")) as job:
        assert answers(job) == answers(server)
        connection = job.begin_endless_answer()
        os.kill(job.ranks[1], signal.SIGKILL)
        job.expect_failure(connection)


@needs_mpi
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_a_lost_rank_fails_open_requests_and_ends_its_own_job(how):
    with MpiJob(MODEL, *TWO) as job:
        connection = job.begin_endless_answer()
        os.kill(job.ranks[1], how)
        job.expect_failure(connection)


@needs_mpi
@pytest.mark.parametrize("rank", [0, 1])
def test_no_process_outlives_a_rank_that_is_killed_while_idle(rank):
    with MpiJob(MODEL, *TWO) as job:
        os.kill(job.ranks[rank], signal.SIGKILL)
        assert job.wait_for_end() == (1 if rank else -signal.SIGKILL)


@needs_mpi
def test_another_build_is_refused(tmp_path):
    other = Path(shutil.copy(BINARY, tmp_path))
    shutil.copy(PLUGIN, tmp_path)
    with other.open("ab") as file:
        file.write(b"\0")
    done = mpirun_two(*((binary, "generate", MODEL, *GENERATE) for binary in (BINARY, other)))
    assert done.returncode == 1 and "different builds" in done.stderr


@needs_mpi
def test_a_job_of_another_size_is_refused():
    command = (BINARY, "generate", MODEL, *GENERATE, "--tensor-parallel-shards", 3)
    done = mpirun_two(command, command)
    assert done.returncode == 2 and "the job has 2 ranks" in done.stderr


@needs_mpi
@pytest.mark.parametrize("binding", ["core", "none"])
def test_a_rank_that_mpirun_has_bound_to_one_core_says_so(binding):
    if re.search(r"\b1 thread", run("devices").stdout):
        pytest.skip("needs two cores")
    launcher = [binding if word == "none" else word for word in LOCAL_MPIRUN]
    # The warning comes before the job is refused for having one rank.
    command = [BINARY, "generate", MODEL, "--prompt", "a", "--tensor-parallel-shards", "2"]
    done = subprocess.run(
        [*launcher, "-n", "1", *command], capture_output=True, text=True, timeout=120
    )
    assert "the job has 1 rank" in done.stderr
    assert ("--bind-to none" in done.stderr) == (binding == "core")


@needs_mpi
def test_the_plugin_is_found_where_it_is_installed_and_its_absence_is_explained(tmp_path):
    (tmp_path / "bin").mkdir()
    command = [shutil.copy(BINARY, tmp_path / "bin"), "generate", MODEL, *GENERATE]
    command += ["--tensor-parallel-shards", "2"]

    def attempt():
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    done = attempt()
    assert done.returncode == 1 and PLUGIN.name in done.stderr and "libopenmpi-dev" in done.stderr

    installed = tmp_path / "lib/plait" / PLUGIN.name
    installed.parent.mkdir(parents=True)
    installed.write_text("This is no library.")
    done = attempt()
    assert done.returncode == 1 and f"{installed} could not be loaded" in done.stderr

    shutil.copy(PLUGIN, installed)
    done = attempt()
    assert (done.returncode, done.stdout) == (0, run("generate", MODEL, *GENERATE).stdout)


def test_only_running_on_ranks_needs_mpi(tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path)}
    plan = json.loads(run("plan", MODEL, *TWO, "--json", env=bare).stdout)
    assert [place["rank"] for place in plan["places"]] == [0, 1]
    done = run("generate", MODEL, "--prompt", "a", *TWO, env=bare)
    assert done.returncode == 1 and "openmpi-bin" in done.stderr
