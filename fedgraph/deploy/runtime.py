"""The runtime whose sites are Flower SuperNodes."""

import time
from collections.abc import Collection, Iterable, Mapping

import torch
from flwr.app import Message, RecordDict
from flwr.serverapp import Grid

from fedgraph.deploy import digits, wire
from fedgraph.deploy.apps import PLAIN, ROLL_CALL
from fedgraph.deploy.secure import MAX_SITES, secure_sum
from fedgraph.errors import require
from fedgraph.protocol.messages import Broadcast, Update
from fedgraph.protocol.runtime import Expected
from fedgraph.server.builtin import is_open

POLL_SECONDS = 0.25


class FlowerRuntime:
    """Sends each site's broadcast to the node that answers to its name.

    Args:
        grid: Flower's handle on the nodes.
        names: The sites of the federation.
        timeout: Seconds to wait for the sites, in each exchange.
        secure: Whether to sum replies through SecAgg+.
        any_scale: The statistics that need more digits in a secure sum.
    """

    def __init__(
        self, grid: Grid, names: list[str], timeout: float, secure: bool, any_scale: Collection[str]
    ) -> None:
        require(
            not secure or 2 <= len(names) <= MAX_SITES,
            f"Secure aggregation needs from 2 to {MAX_SITES} sites.",
        )
        self.grid, self.names, self.timeout = grid, sorted(names), timeout
        self.secure, self.any_scale = secure, any_scale
        self._site_of: dict[int, str] = {}

    def site_names(self) -> list[str]:
        return self.names

    def wait_for_sites(self) -> None:
        deadline = time.monotonic() + self.timeout
        while self._online().keys() < set(self.names) and time.monotonic() < deadline:
            time.sleep(1)

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        nodes = {node: site for site, node in self._online().items() if site in broadcasts}
        if self.secure and not is_open(expected):
            return self._masked({node: broadcasts[site] for node, site in nodes.items()}, expected)
        messages = [
            Message(wire.write_broadcast(broadcasts[s]), node, PLAIN) for node, s in nodes.items()
        ]
        updates = []
        for reply in self.send_and_receive(messages):
            if site := nodes.get(reply.metadata.src_node_id):
                failed = Update(site, error="it failed or went away; its own log says why")
                updates.append(
                    failed if reply.has_error() else wire.read_update(site, reply.content, expected)
                )
        return updates

    def send_and_receive(
        self, messages: Iterable[Message], timeout: float | None = None
    ) -> list[Message]:
        """As `Grid.send_and_receive`, which sleeps for three seconds between looks."""
        messages = list(messages)
        replies: list[Message] = []
        for message in messages:
            message.metadata.ttl = self.timeout  # A site that comes back must not do stale work.
        waiting = set(self.grid.push_messages(messages)) if messages else set()
        deadline = time.monotonic() + self.timeout
        while waiting and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            replies += self.grid.pull_messages(waiting)
            waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        return replies

    def _masked(self, broadcasts: dict[int, Broadcast], expected: Expected) -> list[Update]:
        instructions = {node: wire.to_instruction(own) for node, own in broadcasts.items()}
        round = max((own.round for own in broadcasts.values()), default=0)
        nodes, sums = secure_sum(self, instructions, round, self.timeout)
        if not nodes:
            return []
        # Only the total is known. The first site stands for it, and the others add nothing.
        totals = digits.decode(sums, expected, self.any_scale)
        zeros = {
            name: {k: torch.zeros_like(v) for k, v in own.items()} for name, own in totals.items()
        }
        return [Update(self._site_of[node], zeros if k else totals) for k, node in enumerate(nodes)]

    def _online(self) -> dict[str, int]:
        """Each connected site's node. Nodes are asked their name once."""
        nodes = sorted(self.grid.get_node_ids())
        calls = [
            Message(RecordDict(), node, ROLL_CALL) for node in nodes if node not in self._site_of
        ]
        for reply in self.send_and_receive(calls):
            if not reply.has_error() and "site" in reply.content.config_records:
                name = str(reply.content.config_records["site"].get("name"))
                require(
                    name not in self.names or name not in map(self._site_of.get, nodes),
                    f"Two nodes answer to the name '{name}'.",
                )
                self._site_of[reply.metadata.src_node_id] = name
        return {
            self._site_of[node]: node for node in nodes if self._site_of.get(node) in self.names
        }
