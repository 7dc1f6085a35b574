"""GEXF and GraphML, a line at a time. NetworkX would hold the whole document in memory."""

from collections.abc import Iterator
from html import escape

from fedgraph.results.colours import colour
from fedgraph.results.export.network import Network

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


def gexf_lines(network: Network) -> Iterator[str]:
    yield DECLARATION
    yield '<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2"'
    yield ' xmlns:viz="http://www.gexf.net/1.2draft/viz">\n'
    yield '<graph defaultedgetype="undirected" mode="static">\n'
    yield '<attributes class="node" mode="static">\n'
    for key, (name, attribute) in enumerate(network.attributes.items()):
        yield f'<attribute id="a{key}" title="{_text(name)}" type="{TYPES[attribute.type]}"/>\n'
    yield "</attributes>\n<nodes>\n"
    ids = [_text(node) for node in network.ids]
    for node, (label, values), cluster in zip(ids, _nodes(network), network.clusters, strict=True):
        cells = "".join(f'<attvalue for="a{key}" value="{text}"/>' for key, text in values)
        yield f'<node id="{node}" label="{label}"><attvalues>{cells}</attvalues>'
        yield '<viz:color r="{}" g="{}" b="{}"/></node>\n'.format(*colour(cluster))
    yield "</nodes>\n<edges>\n"
    for number, (u, v, weight) in enumerate(network.edges()):
        yield f'<edge id="{number}" source="{ids[u]}" target="{ids[v]}" weight="{weight}"/>\n'
    yield "</edges>\n</graph>\n</gexf>\n"


def graphml_lines(network: Network) -> Iterator[str]:
    yield DECLARATION
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    yield '<key id="label" for="node" attr.name="label" attr.type="string"/>\n'
    for key, (name, attribute) in enumerate(network.attributes.items()):
        kind = TYPES[attribute.type]
        yield f'<key id="a{key}" for="node" attr.name="{_text(name)}" attr.type="{kind}"/>\n'
    yield '<key id="weight" for="edge" attr.name="weight" attr.type="double"/>\n'
    yield '<graph edgedefault="undirected">\n'
    ids = [_text(node) for node in network.ids]
    for node, (label, values) in zip(ids, _nodes(network), strict=True):
        cells = "".join(f'<data key="a{key}">{text}</data>' for key, text in values)
        yield f'<node id="{node}"><data key="label">{label}</data>{cells}</node>\n'
    for u, v, weight in network.edges():
        yield f'<edge source="{ids[u]}" target="{ids[v]}">'
        yield f'<data key="weight">{weight}</data></edge>\n'
    yield "</graph>\n</graphml>\n"


WRITERS = {"gexf": gexf_lines, "graphml": graphml_lines}


def _nodes(network: Network) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Each node's caption, and the position and text of each attribute that it has."""
    columns = (attribute.values for attribute in network.attributes.values())
    for label, *values in zip(network.labels, *columns, strict=True):
        yield (
            _text(label),
            [(key, _text(value)) for key, value in enumerate(values) if value is not None],
        )


def _text(value: object) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    # A parser would turn these three into spaces.
    return escape(value).replace("\n", "&#10;").replace("\r", "&#13;").replace("\t", "&#9;")
