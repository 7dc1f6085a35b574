"""A made-up method in which sites write to each other, and upload only what they make of it."""

import torch

from fedgraph.server import Letters, ServerCallback

WORD = b"for the receiver alone"


class Greetings(Letters):
    """The sum of the numbers that the site was sent."""

    def write(self, site, request):
        """Site k sends 10^k times the receiver's number, to each site with a higher one."""
        here, word = int(site.name[-1]), torch.tensor(list(WORD), dtype=torch.uint8)
        letters = {k: {"number": k * 10**here * request["times"], "word": word} for k in range(9)}
        return {f"site{k}": letter for k, letter in letters.items() if k > here}

    def compute(self, site, request):
        got = sum(letter["number"] for letter in self.read(site).values())
        return {"got": got * torch.eye(3)[int(site.name[-1])]}

    def shapes(self, broadcast, request):
        return {"got": (3,)}


class Correspondence(ServerCallback):
    on_demand = (Greetings(),)

    def on_setup(self, server):
        replies = [server.exchange(Greetings(), times=torch.tensor(n)) for n in (1.0, 2.0)]
        server.state.memory["got"] = [reply["got"].tolist() for reply in replies]
        server.state.anchors = torch.eye(2, server.state.width)


MODEL = {
    "encoder": {"class_path": "fedgraph.nn.FilterEncoder", "init_args": {"width": 4}},
    "losses": ["fedgraph.losses.PaperNodeLoss"],
    "server": ["fedgraph.server.FedAvg", "tests.letters.Correspondence"],
}
GOT = [[0, 1, 22], [0, 2, 44]]
