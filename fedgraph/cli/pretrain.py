"""`fedgraph pretrain`."""

from fedgraph.cli import Call
from fedgraph.methods.ofag.pretrain import pretrain
from fedgraph.run.build import Parser
from fedgraph.run.config import merge


def run(call: Call) -> None:
    parser = Parser.for_command(call.about)
    names = parser.add_function_arguments(pretrain)
    options = parser.parse_over(merge(*call.configs.values()), call.flags)
    pretrain(**{name: options[name] for name in names})
