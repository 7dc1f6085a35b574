"""One secure sum through Flower's SecAgg+, which exists only on its legacy interface."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.common import Code, FitIns, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.compat.common import recorddict_compat as compat
from flwr.server import LegacyContext
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key

from fedgraph.deploy.digits import BASE

# The share of the sites, and at least two, that must finish the protocol for a total to open.
THRESHOLD = 0.66
# Sums of digits must stay below the protocol's modulus of 2^32.
MAX_SITES = 2**32 // (2 * BASE) - 1


def write_digits(digits: list[np.ndarray]) -> RecordDict:
    """A site's reply, for `secaggplus_mod` to mask. The other fields travel unmasked."""
    result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters(digits), num_examples=1, metrics={})
    return compat.fitres_to_recorddict(result, keep_input=False)


def secure_sum(
    grid: Any, instructions: Mapping[int, FitIns], round: int, timeout: float
) -> tuple[list[int], list[np.ndarray]]:
    """The nodes that took part, and the sum of their digits. Both are empty if too few did."""
    records = {
        MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: round}),
        MAIN_PARAMS_RECORD: ArrayRecord(),
    }
    strategy = _OneSum(instructions)
    context = LegacyContext(Context(0, 0, {}, RecordDict(records), {}), strategy=strategy)  # type: ignore[arg-type]
    # With this range and this many levels, a step of the quantiser is exactly 1.
    workflow = SecAggPlusWorkflow(
        1.0,
        THRESHOLD,
        max_weight=1,
        clipping_range=float(BASE),
        quantization_range=2 * BASE,
        timeout=timeout,
    )
    workflow(grid, context)
    return strategy.nodes, strategy.sums


class _OneSum(FedAvg):
    def __init__(self, instructions: Mapping[int, FitIns]) -> None:
        super().__init__()
        self.instructions = instructions
        self.nodes: list[int] = []
        self.sums: list[np.ndarray] = []

    def configure_fit(self, *_: Any, **__: Any) -> list[tuple[Any, FitIns]]:
        return [(SimpleNamespace(node_id=node), own) for node, own in self.instructions.items()]

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> tuple[None, dict]:
        self.nodes = [proxy.node_id for proxy, _ in results]
        means = parameters_to_ndarrays(results[0][1].parameters)
        self.sums = [np.round(mean * len(results)) for mean in means]
        return None, {}
