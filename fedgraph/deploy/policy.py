"""A site's policy: its own file, which says what a job may ask of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml
from ruamel.yaml import YAML, YAMLError

from fedgraph.data.columns.left_out import LeftOut
from fedgraph.data.layout import Layout
from fedgraph.data.loader import SiteLoader
from fedgraph.deploy.job import SIMULATION_KEYS, Job
from fedgraph.errors import FedGraphError, Refusal, refuse_unless, require
from fedgraph.privacy.budget import DELTA, Budget
from fedgraph.run.build import resolve
from fedgraph.run.config import Config, read_config, strings
from fedgraph.run.parser import CommandParser

TEMPLATE = Path(__file__).with_name("policy.yaml")
# Any other data setting could point a site at another file, or make it use another column.
JOB_DATA_KEYS = ("hash_width", "exclude_columns", "repeats", "between_sites")
READING_LESS = {"repeats": "max", "between_sites": "drop"}
KIND_KEYS = ("categorical_columns", "column_kinds")
IGNORE = LeftOut.name
NULLABLE = ("approved_jobs", "privacy_budget")
# No such word can name a module, a file or an inline config.
PLAIN_WORD = re.compile(r"[\w -]*")


@dataclass(frozen=True)
class Policy:
    """`policy.yaml`, beside this file, explains each field."""

    data: dict[str, Any]
    methods: list[str] = field(default_factory=lambda: ["default", "private"])
    classes: list[str] = field(default_factory=list)
    min_group_size: int = 5
    secure_aggregation: bool = True
    min_sites: int = 2
    exclude_columns: list[str] = field(default_factory=list)
    withhold_rare_words: bool = True
    protect_nodes: bool = True
    share_words: bool = False
    tell_neighbours: bool = False
    require_privacy: bool = False
    privacy_budget: float | None = None
    privacy_delta: float = DELTA
    approved_jobs: list[str] | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        require(self.min_group_size >= 1, "`min_group_size` must be at least 1.")
        require(self.min_sites >= 2, "`min_sites` must be at least 2.")
        require(
            self.secure_aggregation or self.min_sites == 2,
            "`min_sites` has no effect without `secure_aggregation: true`.",
        )
        require(
            self.budget or not self.require_privacy,
            "`require_privacy` needs a `privacy_budget`: the epsilon of all jobs together.",
        )
        require(re.fullmatch(r"cpu|cuda(:\d+)?", self.device), "`device` must be cpu or cuda.")
        idle = sorted(self.data.keys() & {*SIMULATION_KEYS, "hash_width", "seed"} - {"source"})
        require(not idle, f"data.{idle and idle[0]} is no setting of a deployed site.")
        require(self.data.get("source"), "`data` needs a `source`: the path of this site's graph.")

    @classmethod
    def parse(cls, text: bytes, path: Path) -> Self:
        """A policy from its file's bytes. Paths in it start from the file's folder."""
        parser = CommandParser()
        parser.add_class_arguments(cls)
        try:
            given = YAML(typ="safe").load(text)  # PyYAML would let a repeated key pass.
            require(isinstance(given, dict), "It needs keys, such as `methods` and `data`.")
            empty = [key for key in given if given[key] is None and key not in NULLABLE]
            require(not empty, f"`{empty and empty[0]}` has no value.")
            found = parser.parse_object(given).as_dict()
            files = {name: path.parent / name for name in found["methods"]}
            found["methods"] = [str(f) if f.is_file() else name for name, f in files.items()]
            for bound in found["data"].keys() & {"since", "until"}:  # YAML makes dates of them.
                found["data"][bound] = found["data"][bound] and str(found["data"][bound])
            if source := found["data"].get("source"):
                found["data"]["source"] = str(path.parent / Path(str(source)).expanduser())
            policy = cls(**found)
            policy.known_names()
            policy.layout()
        except (FedGraphError, YAMLError) as error:
            raise FedGraphError(f"{path}: {str(error).split('To suppress')[0].strip()}") from error
        return policy

    @property
    def source(self) -> Path:
        return Path(self.data["source"])

    @property
    def budget(self) -> Budget | None:
        total = self.privacy_budget
        return None if total is None else Budget(total, self.privacy_delta)

    def layout(self) -> Layout:
        """How the site reads its files when no job has a say."""
        parser = CommandParser()
        parser.add_class_arguments(SiteLoader, "data")
        parser.parse_object({"data": self.data})  # As given, before lists are joined.
        return parser.instantiate(parser.parse_object({"data": self.reading({})})).data.layout

    def known_names(self) -> set[str]:
        """The classes that a job may name, as given and as a resolved config spells them."""
        configs = [read_config(name) for name in self.methods]
        spelled = [resolve({"model": config.get("model", {})})["model"] for config in configs]
        return {*self.classes, *strings([configs, spelled])}

    @property
    def excluded(self) -> list[str]:
        """The columns that the site itself keeps out of every upload, in any of three ways."""
        ignored = [k for k, kind in (self.data.get("column_kinds") or {}).items() if kind == IGNORE]
        return [*self.exclude_columns, *(self.data.get("exclude_columns") or []), *ignored]

    def check_data_keys(self, asked: Config) -> None:
        for key in asked.keys() - {*JOB_DATA_KEYS, *KIND_KEYS}:
            refuse_unless(
                asked[key] == self.data.get(key),
                f"The job sets data.{key}, which only the site's own policy may set.",
            )

    def reading(self, asked: Config) -> Config:
        """The site's data settings, without the columns that a job's resolved ones leave out."""
        ignored = [name for name, kind in _kinds(asked).items() if kind == IGNORE]
        excluded = [*self.excluded, *(asked.get("exclude_columns") or []), *ignored]
        plain = {key: value for key, value in READING_LESS.items() if asked.get(key) == value}
        return self.data | {"exclude_columns": excluded} | plain

    def objections(self, job: Job, config: Config) -> list[str]:
        """A sentence for each way in which a job's resolved settings are outside the policy."""
        model, data, found = config["model"], config["data"], []
        if model["epsilon"] is None:
            found += self._objections_without_noise(model)
        elif not self.budget:
            found.append("It is a private job, and the site's policy has no privacy_budget.")
        if self.secure_aggregation and not model["secure_aggregation"]:
            found.append("The site's policy needs --model.secure_aggregation true.")
        declared = _kinds(self.data)
        if other := [
            k for k, kind in _kinds(data).items() if kind not in (IGNORE, declared.get(k))
        ]:
            found.append(
                f"It says how to read {', '.join(other)}, and the site's policy does not say the "
                "same under data.column_kinds."
            )
        if self.approved_jobs is not None and job.fingerprint not in self.approved_jobs:
            found.append(f"The site's approved_jobs do not list it, as {job.fingerprint}.")
        return found

    def _objections_without_noise(self, model: Config) -> list[str]:
        """In a private job, the noise takes the place of these limits."""
        if self.require_privacy:
            return ["The site's policy needs privacy: --config private --model.epsilon E."]
        found = []
        if model["min_group_size"] < self.min_group_size:
            found.append(
                f"Its min_group_size is {model['min_group_size']}, and the site's policy needs "
                f"--model.min_group_size {self.min_group_size}."
            )
        if self.withhold_rare_words and not model["withhold_rare_words"]:
            found.append("The site's policy needs --model.withhold_rare_words true.")
        return found


def template(data: Config) -> str:
    return TEMPLATE.read_text(encoding="utf-8") + yaml.safe_dump({"data": data}, allow_unicode=True)


def check_names(config: Config, known: set[str]) -> None:
    """Refuse a config that names another class. It must pass before anything parses it."""
    rest = {key: value for key, value in config.items() if key != "data"}
    if isinstance(model := rest.get("model"), dict) and isinstance(
        model.get("column_bounds"), dict
    ):
        rest["model"] = model | {"column_bounds": None}  # Numbers and times, which stay text.
    data = config.get("data")
    if isinstance(data, dict):  # Its other keys hold users' text, and no parser follows that.
        data = [value for key, value in data.items() if str(key).startswith("perturb")]
    outside = strings([rest, data])
    unknown = sorted(
        {text for text in outside if text not in known and not PLAIN_WORD.fullmatch(text)}
    )
    refuse_unless(
        not unknown, f"The site's policy allows no method or class with {', '.join(unknown)}."
    )


def resolve_job(job: Job, policy: Policy) -> Config:
    """A job's resolved config, if it names only known classes."""
    other = sorted(job.config.keys() - {"seed_everything", "trainer", "model", "data"})
    refuse_unless(not other, f"A job cannot set {', '.join(other)}.")
    sections = (job.config.get(key) for key in ("trainer", "model", "data"))
    refuse_unless(all(isinstance(section, dict) for section in sections), "The job is malformed.")
    policy.check_data_keys(job.config["data"])
    known = policy.known_names()
    check_names(job.config, known)
    try:
        config = resolve(job.config)
    except FedGraphError as error:
        raise Refusal(f"The job's config cannot be used: {error}") from error
    # A class that is loaded already can be named by one plain word. Now each has its whole path.
    check_names({"model": config["model"]}, known)
    return config


def _kinds(data: Config) -> dict[str, str]:
    return Layout(
        categorical_columns=data.get("categorical_columns"), column_kinds=data.get("column_kinds")
    ).kinds
