"""The signal-wise filter Transformer, and the file that holds its weights."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.data import Graph
from fedgraph.errors import FedGraphError, require
from fedgraph.nn.filter import propagate

FORMAT = 1
SEQUENCES_AT_ONCE = 2**12


def filter_responses(graph: Graph, order: int) -> Tensor:
    """Each feature after 0 to `order` hops, shape (n, F, order + 1). Rows start at length √F."""
    responses = [normalize(graph.x.to_dense()) * graph.x.shape[1] ** 0.5]
    for _ in range(order):
        responses.append(propagate(graph, responses[-1]))
    return torch.stack(responses, dim=2)


class FilterTransformer(nn.Module):
    """Reads the responses of one feature at one node as a sequence, and gives one number for it.

    All features share it, so it fits any number of them, in any order.

    Args:
        order: The most hops, L.
        width: The width of a token, d.
        layers: The number of Transformer layers.
    """

    def __init__(self, order: int, width: int, layers: int) -> None:
        super().__init__()
        self.order = order
        self.value = nn.Parameter(torch.randn(width))
        self.position = nn.Parameter(torch.randn(order + 1, width))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, 1, 2 * width, dropout=0.0, batch_first=True, norm_first=True
                )
                for _ in range(layers)
            )
        )
        self.readout = nn.Linear(width, 1, bias=False)

    def forward(self, responses: Tensor) -> Tensor:
        """Unit embeddings, shape (n, F), from `filter_responses`."""
        sequences = responses.flatten(0, 1)
        # A principal component's sign is arbitrary, so a negated input gives a negated output.
        signs = sequences.sum(1, keepdim=True).sign()
        chunks = (signs * sequences).split(SEQUENCES_AT_ONCE)
        silence = self._read(torch.zeros_like(sequences[:1]))
        read = signs * (torch.cat([self._read(chunk) for chunk in chunks]) - silence)
        return normalize(read.view(responses.shape[:2]))

    def _read(self, sequences: Tensor) -> Tensor:
        tokens = sequences.unsqueeze(2) * self.value + self.position
        return self.readout(self.layers(tokens).mean(1))


def write_network(path: Path, network: FilterTransformer, recipe: dict[str, Any]) -> None:
    weights = {name: value.tolist() for name, value in network.state_dict().items()}
    path.write_text(json.dumps({"format": FORMAT, "recipe": recipe, "weights": weights}) + "\n")


def read_network(path: Path, trained: bool = True) -> FilterTransformer:
    """The network of a file from `fedgraph pretrain` or, if not `trained`, a new one like it."""
    try:
        stored = json.loads(path.read_bytes())
        require(stored["format"] <= FORMAT, f"{path} has a newer format. Upgrade fedgraph.")
        network = FilterTransformer(*(stored["recipe"][k] for k in ("order", "width", "layers")))
        if trained:
            network.load_state_dict({k: torch.tensor(v) for k, v in stored["weights"].items()})
    except FedGraphError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise FedGraphError(f"{path} is not a file that `fedgraph pretrain` wrote.") from error
    return network
