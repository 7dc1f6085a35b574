"""Public data sets by name, downloaded through PyG or OGB."""

from pathlib import Path
from typing import Any

from fedgraph.data.readers.arrays import from_pyg
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError

# Each data set's loader in `torch_geometric.datasets`; OGB loads those that have none.
LOADERS = {
    "Cora": "Planetoid",
    "CiteSeer": "Planetoid",
    "PubMed": "Planetoid",
    "Computers": "Amazon",
    "Photo": "Amazon",
    "Questions": "HeterophilousGraphDataset",
    "Reddit": "Reddit",
    "ogbn-arxiv": None,
    "ogbn-products": None,
}


def public_name(source: str) -> str | None:
    """The data set that `source` names, in any letter case."""
    return next((name for name in LOADERS if name.lower() == source.lower()), None)


def load_public(name: str, root: Path) -> SiteData:
    """Load a data set from `root`, downloading it there first if need be."""
    import aiohttp
    from torch_geometric import datasets

    loader = LOADERS[name]
    try:
        if loader is None:
            dataset = _load_ogb(name, root)
        elif name == "Reddit":
            dataset = datasets.Reddit(str(root / name))
        else:
            dataset = getattr(datasets, loader)(str(root), name)
    except (OSError, aiohttp.ClientError) as error:
        raise FedGraphError(
            f"{name} is not under {root} (--data.root) and could not be downloaded: {error}"
        ) from error
    return from_pyg(dataset[0], name)


def _load_ogb(name: str, root: Path) -> Any:
    from unittest.mock import patch

    import torch
    from torch_geometric.data.data import Data, DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    try:
        from ogb.nodeproppred import PygNodePropPredDataset
    except ImportError as error:
        raise FedGraphError(
            f'{name} needs the ogb extra: run pip install ".[ogb]" in the fedgraph checkout.'
        ) from error
    # OGB reloads its own cache, which torch refuses unless these classes are allowed.
    allowed = torch.serialization.safe_globals([Data, DataEdgeAttr, DataTensorAttr, GlobalStorage])
    # It asks at the keyboard before a large download, and before it deletes an older copy.
    with allowed, patch("builtins.input", lambda asked: "y" if "download" in asked else "n"):
        return PygNodePropPredDataset(name, str(root))
