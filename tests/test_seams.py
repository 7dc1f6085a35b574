from pathlib import Path

import yaml

from fedgraph.run.checkpoint import read_checkpoint
from tests import seams
from tests.helpers import build, command, toy_sites, train


def test_payloads_phases_buffers_and_the_servers_model_survive_a_resume(toy_folder, monkeypatch):
    monkeypatch.setattr("fedgraph.run.callbacks.results.write_report", lambda *_: None)
    Path("own.yaml").write_text(yaml.safe_dump(seams.CONFIG))
    run = command("fit", "-c", "own.yaml", "--data.source", toy_folder, "--trainer.max_epochs", 1)
    run = command("fit", "--ckpt_path", run / "checkpoints/last.ckpt", "--trainer.max_epochs", 3)
    seams.check(read_checkpoint(run / "checkpoints/last.ckpt")["server"]["memory"], toy_sites())


def test_a_late_reply_can_cross_from_one_phase_into_the_next():
    state = train(build(seams.CONFIG, late_share=0.99), toy_sites(), rounds=2).state
    assert len(state.memory["round 2"]["letters"]) == 1
