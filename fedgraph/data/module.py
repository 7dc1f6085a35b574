"""The LightningDataModule."""

from lightning import LightningDataModule

from fedgraph.data.loader import SiteLoader


class FederatedGraphs(SiteLoader, LightningDataModule):
    """The graphs of all sites."""

    def train_dataloader(self) -> list[int]:
        # One batch on every process: an epoch is a round, and the graphs stay with their sites.
        return [0]

    test_dataloader = predict_dataloader = train_dataloader
