"""`--trainer.num_nodes`, with two network namespaces as the machines."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.helpers import FEDGRAPH, QUICK, assert_same_assignments, command, rows_of

ADDRESSES = ("10.77.0.1", "10.77.0.2")


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


@pytest.fixture
def machines():
    names = [f"fedgraph-{os.getpid()}-{rank}" for rank in range(2)]
    with ExitStack() as made:
        try:
            for name in names:
                ip(f"netns add {name}")
                made.callback(ip, f"netns delete {name}")
            ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs the ip command, and the right to make network namespaces")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        yield names


def listening(machine):
    line = ["ip", "netns", "exec", machine, "ss", "--listening", "--tcp", "--numeric", "-H"]
    return {row.split()[3] for row in subprocess.check_output(line, text=True).splitlines()}


@pytest.mark.processes
def test_two_machines_with_their_own_sites_equal_one_and_listen_at_one_address(
    machines, toy_folder
):
    for site, rank in (("site0", 0), ("site1", 1), ("site2", 1)):
        shutil.copytree(toy_folder / site, f"machine{rank}/sites/{site}")
    flags = [*map(str, QUICK), "--trainer.accelerator=cpu"]
    line = [*FEDGRAPH, "fit", "--data.source=sites", "--trainer.num_nodes=2", *flags]
    meeting, heard = {"MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500"}, set()
    with ExitStack() as running:
        processes = []
        for rank, machine in enumerate(machines):
            processes.append(
                subprocess.Popen(
                    ["ip", "netns", "exec", machine, *line],
                    cwd=f"machine{rank}",
                    env=os.environ | meeting | {"NODE_RANK": str(rank)},
                )
            )
            running.callback(processes[-1].kill)
        while not any(codes := [process.poll() for process in processes]) and None in codes:
            heard |= listening(machines[0]) | listening(machines[1])
            time.sleep(0.2)
    assert codes == [0, 0] and f"{ADDRESSES[0]}:29500" in heard
    assert {address.rpartition(":")[0] for address in heard} == set(ADDRESSES)
    runs = (
        Path("machine0/lightning_logs/version_0"),
        command("fit", "--data.source", toy_folder, *flags),
    )
    assert_same_assignments(*(rows_of(run / "assignments.csv") for run in runs))
