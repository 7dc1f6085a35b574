"""The Trainer callback that writes and prints a run's results."""

from lightning import Callback, Trainer

from fedgraph.reporting.console import closing_table
from fedgraph.reporting.files import write_answer
from fedgraph.reporting.outcome import collect
from fedgraph.reporting.report import write_report
from fedgraph.reporting.run_folder import run_folder
from fedgraph.reporting.tensorboard import log_projector, log_settings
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
            print(split, flush=True)
        if self.verbose and trainer.is_global_zero and (fewest := pl_module.server.fewest_nodes):
            print(f"This privacy budget needs about {fewest:,} nodes in all.", flush=True)

    def on_fit_end(self, trainer: Trainer, pl_module: Federation) -> None:
        pl_module.finish()
        self._write(trainer, pl_module, trained=True)

    def on_test_end(self, trainer: Trainer, pl_module: Federation) -> None:
        self._write(trainer, pl_module, trained=False)

    def on_predict_end(self, trainer: Trainer, pl_module: Federation) -> None:
        self._write(trainer, pl_module, trained=False)

    def _write(self, trainer: Trainer, federation: Federation, trained: bool) -> None:
        outcome, folder = collect(federation, self.save_embeddings, self.level), run_folder(trainer)
        if not trainer.is_global_zero:
            return
        summary = outcome.summary
        write_answer(folder, summary, outcome.assignments)
        write_report(folder, outcome)
        final = {f"final/{name}": value for name, value in summary["scores"].items()}
        log_settings(trainer, federation.config, final, summary["rounds"])
        if trained:
            ids = [own["id"] for own in summary["clusters"]]
            log_projector(trainer, outcome.sample, federation.anchors, summary["rounds"], ids)
        if self.verbose:
            print(f"{closing_table(summary)}\nResults are in {folder}", flush=True)
