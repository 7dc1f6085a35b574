"""The agreement on columns in a private run, where they are declared and depend on no node."""

from fedgraph.core.messages import Tensors, json_to_tensor
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.data.declared import Bounds, declared_schema, with_middles
from fedgraph.data.features import measures
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.privacy.settings import private_settings, too_few_nodes
from fedgraph.steps.columns.agreement import ColumnAgreement, Columns


class DeclaredColumns(Columns):
    """The names, declared kinds and widths of the site's feature columns. They count as public."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds

    @property
    def name(self) -> str:
        return Columns().name

    def compute(self, site: Site, request: Tensors) -> Tensors:
        schema = declared_schema(site.data, self.bounds, int(request["hash_width"]))
        measures(site.data, schema)  # A bad cell must stop the site before any site has paid.
        return {"schema": json_to_tensor(schema.to_json())}


class DeclaredAgreement(ColumnAgreement):
    """The middle of a column's bounds stands in for its mean."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self.on_demand = bounds, (DeclaredColumns(bounds),)

    def on_prepare(self, server: Server) -> None:
        if expected := private_settings(server).expected_nodes:
            problem = too_few_nodes(server, expected, "--model.expected_nodes is")
            require(not problem, f"{problem} Nothing was spent.")
        super().on_prepare(server)

    def with_totals(self, server: Server, schema: Schema) -> Schema:
        return with_middles(schema, self.bounds)
