"""A site's folder: its invitation, its key, its policy, its roster, and the results of each job."""

import logging
from pathlib import Path
from typing import Self

import torch
import yaml

from fedgraph.data.account import Account, input_lines
from fedgraph.data.columns.text import Embedded
from fedgraph.data.features import pooled_schema
from fedgraph.data.inventory import inventory
from fedgraph.data.readers.discovery import find_sites
from fedgraph.deploy import credentials
from fedgraph.deploy.credentials import Invitation, write_new
from fedgraph.deploy.greeting import check_version
from fedgraph.deploy.job import NAME, VERSION, Job, code_of, installed_code
from fedgraph.deploy.peers import Keys, PinnedRoster
from fedgraph.deploy.policy import Policy, resolve_job, template
from fedgraph.deploy.site_input import read_site
from fedgraph.deploy.work import Work
from fedgraph.errors import refuse_unless, require
from fedgraph.output import write_text
from fedgraph.privacy.ledger import Ledger
from fedgraph.run.build import resolve
from fedgraph.run.config import Config, import_from

log = logging.getLogger("fedgraph")

INVITATION, KEY, POLICY = "invitation.json", "site.key", "policy.yaml"
LEDGER = "privacy-ledger.sqlite"


class SiteFolder:
    """Decides for a site, by its policy file as it stands at each message."""

    def __init__(self, path: Path) -> None:
        require(
            (path / INVITATION).is_file(),
            f"{path} is no site's folder. Make one with `fedgraph site join`.",
        )
        self.path, self.invitation = path, Invitation.read(path / INVITATION)
        self.name = self.invitation.name
        self.key = credentials.load_key(path / KEY)
        installed_code()  # The digests must be of the files as they were loaded.
        import_from([path])
        self._policy: tuple[bytes, Policy] | None = None
        self._admitted: tuple[Job, Policy, Work] | None = None

    @classmethod
    def join(cls, path: Path, invitation: Invitation, data: Config) -> Self:
        """Make the folder, or give one a new invitation. A key and a policy stay as they are."""
        check_version(VERSION, invitation.version)
        credentials.check_certificate(invitation.certificate)
        if (held := path / INVITATION).exists():
            earlier = Invitation.read(held)
            require(
                (earlier.name, earlier.address) == (invitation.name, invitation.address),
                f"{path} is site '{earlier.name}' of {earlier.address}, and the invitation is for "
                f"'{invitation.name}' of {invitation.address}. If you mean that, delete {held}.",
            )
        if (path / POLICY).exists():
            require(not data, f"{path / POLICY} exists. Change its `data` there, with no flag.")
        else:
            require(data.get("source"), "Give the path of this site's graph: --data.source PATH.")
            require(
                not path.exists() or not any(path.iterdir()),
                f"{path} is not empty. Choose a new folder, so that nothing is overwritten.",
            )
            text = template(data | {"source": str(Path(data["source"]).expanduser().absolute())})
            log.info(check_data(Policy.parse(text.encode(), path / POLICY), invitation.name, path))
            path.mkdir(parents=True, exist_ok=True)
            path.chmod(0o700)
            write_new(path / POLICY, text)
        credentials.load_or_make_key(path / KEY)
        if held.exists():
            digest = credentials.fingerprint(held.read_text(encoding="utf-8"))
            held.replace(held.with_stem(f"replaced-{digest}"))
        write_new(held, invitation.to_text())
        return cls(path)

    @property
    def policy(self) -> Policy:
        text = (self.path / POLICY).read_bytes()
        if not self._policy or self._policy[0] != text:
            self._policy = text, Policy.parse(text, self.path / POLICY)
        return self._policy[1]

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.path / LEDGER, self.policy.budget)

    def check_roster(self, keys: Keys) -> None:
        """Refuse any roster but the pinned one. The first is pinned."""
        PinnedRoster(self.path).admit(keys, self.name, credentials.public_text(self.key))

    def work_on(self, job: Job) -> Work:
        """The site's work on a job, or a `Refusal`."""
        policy = self.policy
        if not self._admitted or self._admitted[:2] != (job, policy):
            self._admitted = None
            self._admitted = job, policy, self._admit(job, policy)
        return self._admitted[2]

    def rest(self) -> None:
        """Free the memory of the last job."""
        self._admitted = None

    def prepare(self, config: Config, output: Path, ledger: Ledger | None) -> Work:
        """The work on a job's resolved config, with this site's files."""
        policy = self.policy
        data = resolve({"data": policy.reading(config["data"])})["data"]
        return Work(config | {"data": data}, self.name, policy, output, ledger)

    def _admit(self, job: Job, policy: Policy) -> Work:
        job.check_version()
        refuse_unless(NAME.fullmatch(job.name), "The job's name cannot be a folder's.")
        others = {
            name: digest for name, digest in job.code.items() if not name.startswith("fedgraph.")
        }
        job.check_code(installed_code() | others)

        output = self.path / "results" / job.name
        output.mkdir(parents=True, exist_ok=True)
        text = yaml.safe_dump(job.config, sort_keys=False, allow_unicode=True)
        write_text(record := output / f"job-{job.fingerprint}.yaml", text)
        log.info(f"The coordinator asks for the job in {record}")

        config = resolve_job(job, policy)
        objections = policy.objections(job, config)
        refuse_unless(not objections, " ".join(objections))
        work = self.prepare(config, output, self.ledger)
        job.check_code(code_of(work.method.classes))
        work.check_budget()
        noise = " Its noise takes the place of min_group_size and withhold_rare_words."
        log.info("The policy allows it." + noise * bool(work.method.budget))
        return work


def check_data(policy: Policy, name: str, folder: Path) -> str:
    """How the site's graph is read. A listed column that it lacks is an error here."""
    layout, source = policy.layout(), policy.source
    require(
        policy.device == "cpu" or torch.cuda.is_available(),
        f"The policy's device is {policy.device}, but torch finds no CUDA GPU.",
    )
    require(source.exists(), f"There is no file or folder {source}.")
    require(
        not folder.resolve().is_relative_to(source.resolve()),
        f"{folder} is inside {source}. Keep the site's folder apart from its data.",
    )
    require(
        not find_sites(str(source), layout), f"{source} holds several graphs. Give this site's."
    )
    data = read_site(source, layout, name)
    problems = layout.unknown_names(data.account.column_names)
    require(not problems, " ".join(problems))
    Embedded.device = policy.device
    found = inventory([data], pooled_schema([data], 2**14), Account())
    size = f"Site '{name}' has {data.num_nodes:,} nodes and {data.num_edges:,} edges."
    if data.remote:
        size += (
            f" Another {data.remote.weights.nnz:,} lead to other sites. To use those, set "
            "tell_neighbours in its policy."
        )
    return "\n".join(
        [size, *input_lines(found), *(f"Warning: {line}" for line in found["warnings"])]
    )
