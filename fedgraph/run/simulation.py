"""The runtime that holds all sites on one machine or cluster, spread over Lightning's processes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from fedgraph.core.messages import Broadcast, Totals, Update, packed, unpack
from fedgraph.core.runtime import Expected
from fedgraph.core.site import Site
from fedgraph.errors import FedGraphError

T = TypeVar("T")


class Simulation:
    """Each process answers for its own sites, then all of them see every update.

    So every process runs the same server on the same messages, and they stay in step.
    """

    def __init__(self, sites: Sequence[Site], names: list[str], device: torch.device) -> None:
        self.sites, self.names, self.device = sites, names, device

    def site_names(self) -> list[str]:
        return self.names

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        asked = {site: broadcasts[site.name] for site in self.sites if site.name in broadcasts}

        def write() -> list[tuple[str, dict[str, Totals]]]:
            return [(site.name, site.write_letters(asked[site], broadcasts)) for site in asked]

        with_letters = any(broadcast.letters for broadcast in broadcasts.values())
        written = gather(write, self.device) if with_letters else []
        for site in asked:
            site.inbox = {sender: sent[site.name] for sender, sent in written if site.name in sent}

        def answer() -> list[dict[str, Any]]:
            if all(getattr(site.answer, "__func__", None) is Site.answer for site in asked):
                return [vars(update) for update in Site.answer_together(asked)]
            return [
                vars(site.answer(message)) for site, message in asked.items()
            ]  # A user's own answer.

        return [Update(**fields) for fields in gather(answer, self.device)]


def gather(work: Callable[[], list[T]], device: torch.device) -> list[T]:
    """Run `work` in every process, and join the lists of plain data that it returns.

    A refusal in one process is raised in all, since the others would wait for it for ever.
    """
    if not (dist.is_available() and dist.is_initialized()):
        return work()
    try:
        outcome: list[T] | str = work()
    except FedGraphError as error:
        outcome = str(error)
    payload = packed(outcome).to(device)
    lengths = [torch.tensor([0], device=device) for _ in range(dist.get_world_size())]
    dist.all_gather(lengths, torch.tensor([len(payload)], device=device))
    padded = torch.nn.functional.pad(payload, (0, int(max(lengths)) - len(payload)))
    payloads = [torch.empty_like(padded) for _ in lengths]
    dist.all_gather(payloads, padded)

    joined: list[T] = []
    for received, length in zip(payloads, lengths, strict=True):
        outcome = unpack(received[: int(length)].cpu().numpy().tobytes())
        if isinstance(outcome, str):
            raise FedGraphError(outcome)
        joined += outcome
    return joined
