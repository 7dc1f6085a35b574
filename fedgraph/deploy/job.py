"""A job: the plain data that says what a coordinator asks of the sites. It holds no code."""

import hashlib
import json
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import fedgraph
from fedgraph.errors import refuse_unless
from fedgraph.run.config import Config

VERSION = fedgraph.__version__
# The names of jobs and of sites become those of files, on any system.
NAME = re.compile(r"\w[\w-]{0,63}")
# These data settings say where a simulation gets its sites.
SIMULATION_KEYS = (
    "source",
    "num_clients",
    "split",
    "largest_component",
    "root",
    "site_column",
    "perturb",
)


@dataclass(frozen=True)
class Job:
    """What every message of a run carries, so that a site which restarts needs nothing else.

    Attributes:
        name: The name of its folder of results, at the coordinator and at each site.
        config: The seed, the method spelled out, and the flags for the data and the local steps.
        code: The digest of each source file that the coordinator runs, by module.
        version: The coordinator's version of fedgraph.
        roster: The public key of each site that has joined, whether or not it is in this job.
    """

    name: str
    config: Config
    code: dict[str, str]
    version: str = VERSION
    roster: dict[str, str] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        """The same for the same config, whatever the job's name."""
        return _digest(json.dumps(self.config, sort_keys=True))

    def check_version(self) -> None:
        refuse_unless(
            self.version == VERSION, f"It has fedgraph {VERSION}, and the job needs {self.version}."
        )

    def check_code(self, installed: dict[str, str]) -> None:
        """Refuse the job unless the coordinator's source files are those installed here."""
        changed = sorted(
            name for name in installed | self.code if installed.get(name) != self.code.get(name)
        )
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        refuse_unless(
            not changed,
            f"The job's code differs from the code installed here, in {', '.join(changed[:3])}"
            f"{more}. Install the same package everywhere.",
        )


def code_of(parts: Iterable[type]) -> dict[str, str]:
    """The digests of fedgraph's source files, and of those of a user's own classes."""
    others = {part.__module__ for part in parts if not part.__module__.startswith("fedgraph.")}
    files = {name: getattr(sys.modules[name], "__file__", None) for name in others}
    return installed_code() | {
        name: _file_digest(Path(path)) for name, path in files.items() if path
    }


@cache
def installed_code() -> dict[str, str]:
    package = Path(fedgraph.__file__).parent
    return {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): _file_digest(path)
        for path in sorted(package.rglob("*.py"))
        if path.relative_to(package).parts[0] != "configs"  # Only a wheel has them there.
    }


def _file_digest(path: Path) -> str:
    return _digest(path.read_text(encoding="utf-8"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
