"""The Trainer callback that writes and prints a run's results."""

from lightning import Callback, Trainer

from fedgraph.output import show
from fedgraph.privacy.settings import fewest_nodes
from fedgraph.results.console import closing_table
from fedgraph.results.files import write_result
from fedgraph.results.report.page import write_report
from fedgraph.run.callbacks.run_folder import run_folder
from fedgraph.run.callbacks.tensorboard import log_projector, log_settings
from fedgraph.run.collect import collect
from fedgraph.run.federation import Federation


class Results(Callback):
    """Write the tables, the summary and the report; after `fit`, the projector too.

    Args:
        save_embeddings: Also write `embeddings.npy`, whose rows are those of `assignments.csv`.
        verbose: Print the split, the closing table and where the results are.
        level: The level of the hierarchy to assign and score, if not the main one.
    """

    def __init__(
        self, save_embeddings: bool = False, verbose: bool = True, level: int | None = None
    ) -> None:
        self.save_embeddings, self.verbose, self.level = save_embeddings, verbose, level

    def on_fit_start(self, trainer: Trainer, pl_module: Federation) -> None:
        if self.verbose and trainer.is_global_zero and (split := pl_module.data.describe_split()):
            show(split)
        if self.verbose and trainer.is_global_zero and (fewest := fewest_nodes(pl_module.server)):
            show(f"This privacy budget needs about {fewest:,} nodes in all.")

    def on_fit_end(self, trainer: Trainer, pl_module: Federation) -> None:
        pl_module.finish()
        self._write(trainer, pl_module, trained=True)

    def on_test_end(self, trainer: Trainer, pl_module: Federation) -> None:
        self._write(trainer, pl_module, trained=False)

    def on_predict_end(self, trainer: Trainer, pl_module: Federation) -> None:
        self._write(trainer, pl_module, trained=False)

    def _write(self, trainer: Trainer, federation: Federation, trained: bool) -> None:
        result, folder = collect(federation, self.save_embeddings, self.level), run_folder(trainer)
        if not trainer.is_global_zero:
            return
        summary = result.summary
        write_result(folder, result)
        write_report(folder, result)
        final = {f"final/{name}": value for name, value in summary.scores.items()}
        log_settings(trainer, federation.config, final, summary.rounds)
        if trained:
            ids = [cluster["id"] for cluster in summary.clusters]
            log_projector(trainer, result.sample, federation.anchors, summary.rounds, ids)
        if self.verbose:
            show(f"{closing_table(summary)}\nResults are in {folder}")
