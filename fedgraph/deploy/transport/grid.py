"""The link through a Flower SuperLink, whose nodes are asked for their names."""

import time
from collections.abc import Mapping

from flwr.app import Message
from flwr.serverapp import Grid

from fedgraph.deploy.transport.envelope import unwrap, wrap
from fedgraph.errors import require

POLL_SECONDS = 0.25


class GridLink:
    """Reaches the nodes that answer to `names`, within `timeout` seconds."""

    def __init__(self, grid: Grid, names: list[str], timeout: float) -> None:
        self.grid, self.names, self.timeout = grid, names, timeout
        self._site_of: dict[int, str] = {}

    def online(self) -> set[str]:
        return set(self._nodes())

    def ask(self, requests: Mapping[str, bytes], timeout: float) -> dict[str, bytes]:
        asked = {node: requests[site] for site, node in self._nodes().items() if site in requests}
        replies = self._send(asked, "query", timeout)
        return {self._site_of[node]: reply for node, reply in replies.items()}

    def _nodes(self) -> dict[str, int]:
        """Each connected site's node. Nodes are asked their name once."""
        nodes = sorted(self.grid.get_node_ids())
        calls = {node: b"name" for node in nodes if node not in self._site_of}
        for node, reply in self._send(calls, "query.name", self.timeout).items():
            name = reply.decode(errors="replace")
            require(name, "A node has another version of fedgraph. Install the same everywhere.")
            require(
                name not in self.names or name not in map(self._site_of.get, nodes),
                f"Two nodes answer to the name '{name}'.",
            )
            self._site_of[node] = name
        return {self._site_of[n]: n for n in nodes if self._site_of.get(n) in self.names}

    def _send(self, payloads: Mapping[int, bytes], kind: str, timeout: float) -> dict[int, bytes]:
        """As `Grid.send_and_receive`, which sleeps for three seconds between looks."""
        # With a time to live, a site that comes back does no stale work.
        messages = [Message(wrap(own), node, kind, ttl=timeout) for node, own in payloads.items()]
        waiting = set(self.grid.push_messages(messages)) if messages else set()
        replies: list[Message] = []
        deadline = time.monotonic() + timeout
        while waiting and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            replies += self.grid.pull_messages(waiting)
            waiting -= {reply.metadata.reply_to_message_id for reply in replies}
        return {
            reply.metadata.src_node_id: unwrap(reply.content)
            for reply in replies
            if reply.has_content() and reply.metadata.src_node_id in payloads
        }
