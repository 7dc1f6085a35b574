from copy import deepcopy
from importlib.util import find_spec

import pytest

PARSED = {}


@pytest.fixture(autouse=True)
def parse_each_config_once(monkeypatch):
    """Each site parses the job and its policy's methods, which is most of these tests' time."""
    if not find_spec("flwr"):
        return
    from fedgraph.deploy import policy, site_folder, work

    def once(function):
        def remembered(*args):
            key = repr((function.__name__, args))
            if key not in PARSED:
                PARSED[key] = function(*args)
            return deepcopy(PARSED[key]) if isinstance(PARSED[key], dict) else PARSED[key]

        return remembered

    for module, name in ((policy, "resolve"), (site_folder, "resolve"), (work, "build")):
        monkeypatch.setattr(module, name, once(getattr(module, name)))
