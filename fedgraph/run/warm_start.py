"""Start a fit from an earlier run's checkpoint."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from fedgraph.core.messages import packed
from fedgraph.core.shared import ClusterIds
from fedgraph.core.state import ServerState
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.nn.embedding import require_anchors
from fedgraph.results.closing.step import ClusterSummary
from fedgraph.results.edit_log import EditLog
from fedgraph.results.refresh.carry import Earlier
from fedgraph.results.result import Names
from fedgraph.results.site_view import Outline
from fedgraph.run.build import record, resolve
from fedgraph.run.checkpoint import Checkpoint
from fedgraph.run.federation import Federation


def warm_start(federation: Federation, checkpoint: Mapping[str, Any]) -> None:
    """Make the fit keep the cluster ids of a checkpoint, as `read_checkpoint` gives it."""
    require(
        not federation.method.budget,
        "--warm_start cannot be used with --model.epsilon: it matches the clusters by exact "
        "totals. To assign new data under the same ids, at no cost, use predict.",
    )
    saved = Checkpoint.from_plain(checkpoint)
    require(
        saved.final,
        "That run did not finish, so it has no ids to keep. Finish it with fit --ckpt_path.",
    )
    assert saved.final
    _check_encoder(federation, saved, saved.final)
    federation.earlier = saved
    model, totals = federation.server.broadcast("", saved.final), ClusterSummary.read(saved.final)
    assert totals
    clusters: Sequence[Mapping[str, Any]] = EditLog.of(model.shared).named(totals.clusters)
    clusters = clusters or [{"name": "", "size": size} for size in totals.sizes]
    if names := Names.read(saved.final):
        clusters = names.levels[Outline.of(model).main - 1]
    shown = [{key: cluster[key] for key in ("name", "size")} for cluster in clusters]

    # Sites need only what assigns nodes, and the new method may have other losses.
    plain = model.to_plain()
    plain["weights"] = {k: v for k, v in model.weights.items() if k.startswith("encoder.")}
    plain["shared"] = {k: v for k, v in model.shared.items() if k.startswith("hierarchy_")}
    plain["shared"] |= ClusterIds.of_model(require_anchors(model.anchors), model.shared).to_shared()
    plain["shared"] |= EditLog.of(model.shared).to_shared()
    Earlier(packed(plain), totals.sizes, shown).write(federation.server.state)


def _check_encoder(federation: Federation, saved: Checkpoint, final: ServerState) -> None:
    """Refuse an earlier model that this run's encoder cannot apply."""
    method, same_class = federation.method, True
    if saved.config and federation.config:
        # An encoder that was given as an object is compared as a run folder describes it.
        given = resolve({"model": {"encoder": saved.config["model"]["encoder"]}})
        old, new = (
            config["model"]["encoder"] for config in (record(given, method), federation.config)
        )
        same_class = old["class_path"] == new["class_path"]
        require(
            (same_class or isinstance(method.encoder, resolve_name(old["class_path"])))
            and old.get("init_args") == new.get("init_args"),
            f"A warm start needs the earlier run's encoder: {old['class_path']}, with "
            f"{old.get('init_args')}.",
        )
    width = final.space.width(Schema.from_json(final.schema).width)
    weights = method.make_client(width, final.space.count).weights()
    private = [
        name for name in weights if name.startswith("encoder.") and name not in final.weights
    ]
    require(
        not (final.site_weights or (private and same_class)),
        "The earlier run's method keeps a model for each site, so its clusters cannot be applied "
        "to new data, and a warm start cannot keep their ids.",
    )
