"""Have the processes of a run meet at the given address, where torch would listen on all."""

import os
import socket
from functools import partial

import psutil
import torch.distributed as dist
from lightning.pytorch.strategies import DDPStrategy

from fedgraph.errors import FedGraphError


def bind_to_main_address(strategy: DDPStrategy) -> None:
    """On the strategy itself, so that it holds for any kind of DDP that the user chose."""
    strategy.setup_distributed = partial(_join, strategy)  # type: ignore[method-assign]


def _join(strategy: DDPStrategy) -> None:
    cluster = strategy.cluster_environment
    assert cluster
    strategy.set_world_ranks()
    host, port = cluster.main_address, cluster.main_port
    # Under torchrun, its agent listens.
    listens = strategy.global_rank == 0 and "TORCHELASTIC_RUN_ID" not in os.environ
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if interface := _interface_towards(family, address):
            for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(variable, interface)
        store = None
        if listens and not dist.is_initialized():
            # Torch's own store then shares this one's socket, and keeps it open.
            listener = socket.create_server(address, family=family).detach()
            store = dist.TCPStore(
                host, port, is_master=True, multi_tenant=True, master_listen_fd=listener
            )
    except OSError as error:
        raise FedGraphError(
            f"The processes cannot meet at {host}:{port} (MASTER_ADDR and MASTER_PORT): {error}"
        ) from error
    type(strategy).setup_distributed(strategy)
    del store


def _interface_towards(family: socket.AddressFamily, address: tuple) -> str | None:
    """Torch would take the one of the machine's name, which other machines often cannot reach."""
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # It only looks up the route, and sends nothing.
        local = probe.getsockname()[0]
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, held in interfaces if local in {a.address for a in held}), None)
