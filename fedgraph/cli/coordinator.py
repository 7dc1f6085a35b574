"""`fedgraph coordinator`: set up, invite and remove sites, and run or resume a job."""

from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from fedgraph.cli import Call
from fedgraph.cli.actions import Actions, job_config
from fedgraph.deploy import credentials
from fedgraph.deploy.job import NAME
from fedgraph.deploy.peers import roster_fingerprint
from fedgraph.deploy.roster import Roster
from fedgraph.errors import require
from fedgraph.output import show, write_text
from fedgraph.run.config import Config, read_config, stack

DAYS = 730
# In a job's folder: its config, its sites and its warm start, for `resume`.
SAVED = "resume.yaml"
CHECKPOINTS = "lightning_logs/version_*/checkpoints/last.ckpt"


def main(call: Call) -> None:
    actions = Actions(call)
    first = actions.add(init)
    first.add_argument("--address", required=True, help="Where sites reach it, as HOST:PORT.")
    inviting = actions.add(invite)
    inviting.add_argument("name", help="The site's name.")
    inviting.add_argument("--output", type=Path, help="The file to write; NAME.invitation.")
    actions.add(sites)
    actions.add(remove).add_argument("name", help="The site's name.")
    running = actions.add(run, "It takes --config, --warm_start and the flags of fit as well.")
    running.add_argument("--name", help="The job's name; by default the date and time.")
    resuming = actions.add(resume, "It takes the flags that a resumed fit takes as well.")
    resuming.add_argument("--name", help="The job's name; by default the last.")
    for action in (running, resuming):
        action.add_argument("--sites", help="The sites, separated by commas; by default all.")
        action.add_argument(
            "--timeout", type=float, default=300, help="Seconds to wait for a site."
        )
        action.add_argument("--listen", help="The HOST:PORT to listen on, if not the address.")
    for action in (first, actions.add(renew)):
        action.add_argument("--days", type=int, default=DAYS, help="The certificate's life.")
    actions.run()


def init(folder: Path, address: str, days: int) -> None:
    """Make the coordinator's folder, with a key and a certificate."""
    _describe(Roster.create(folder, address, days))
    show(f"Next, for each site: fedgraph coordinator invite {folder} NAME")


def invite(folder: Path, name: str, output: Path | None) -> None:
    """Write a site's invitation."""
    roster, output = Roster(folder), output or Path(f"{name}.invitation")
    credentials.check_certificate(roster.certificate)
    again = name in roster.sites()
    roster.invite(name, output)
    if again:
        show(f"The earlier invitation of '{name}' has ended. It must join again, with this one.")
    show(f"Wrote {output}. Send it to site '{name}' privately: it admits whoever uses it first.")


def sites(folder: Path) -> None:
    """List the sites, with the fingerprints of their keys and of the roster."""
    _describe(roster := Roster(folder))
    entries = roster.sites()
    width = max(map(len, ["site", *entries]))
    show(f"\n{'site':{width}}  {'invited':10}  {'joined':10}  key")
    for name, entry in entries.items():
        key = credentials.fingerprint(entry["key"]) if "key" in entry else "it has not called yet"
        show(f"{name:{width}}  {entry['invited']}  {entry.get('joined', ''):10}  {key}")
    if keys := roster.keys():
        show(f"\nRoster {roster_fingerprint(keys)}")


def remove(folder: Path, name: str) -> None:
    """Shut a site out, even from a running job."""
    Roster(folder).remove(name)
    show(f"Removed site '{name}'. Its key and its invitation are of no use now.")
    show("Before the next job runs, each other site's officer must accept the changed roster.")


def renew(folder: Path, days: int) -> None:
    """Make a new certificate."""
    (roster := Roster(folder)).renew(days)
    _describe(roster)
    show("Invite each site again. It then joins in its own folder, and keeps its key and policy.")


def run(folder: Path, call: Call, name: str | None, **options: Any) -> None:
    """Run a job with the sites, under secure aggregation unless its config says not."""
    roster, name = Roster(folder), name or f"{datetime.now():%Y-%m-%d-%H%M%S}"
    require(not call.ckpt_path, "To take up a job, use `fedgraph coordinator resume`.")
    require(NAME.fullmatch(name), "A job's name may have up to 64 letters, digits, - and _.")
    require(
        not any((folder / "results" / name).glob(CHECKPOINTS)),
        f"There is a job '{name}'. Resume it, or give another name.",
    )
    earlier = call.read_checkpoint(call.warm_start)["config"] if call.warm_start else None
    warm_start = call.warm_start and str(Path(call.warm_start).absolute())
    _coordinate(roster, name, job_config(call, earlier), None, warm_start, **options)


def resume(folder: Path, call: Call, name: str | None, sites: str | None, **options: Any) -> None:
    """Go on with a job from its last whole round or, if it had none, from its start."""
    from fedgraph.run.build import resolve_flags

    roster = Roster(folder)
    require(not (call.ckpt_path or call.warm_start), "resume takes a job's --name, no checkpoint.")
    jobs = {path.parent.name: path for path in folder.glob(f"results/*/{SAVED}")}
    require(jobs, f"No job has been run in {folder}.")
    name = name or max(jobs, key=lambda job: jobs[job].stat().st_mtime)
    require(name in jobs, f"There is no job '{name}'. The jobs are: {', '.join(sorted(jobs))}.")
    saved = read_config(jobs[name])
    warm_start, before = saved.pop("warm_start"), saved.pop("sites")
    sites = sites or ",".join(site for site in before if site in roster.sites())
    config = resolve_flags(stack(saved, *call.configs.values()), call.flags)
    checkpoints = sorted(jobs[name].parent.glob(CHECKPOINTS), key=lambda path: path.stat().st_mtime)
    latest = str(checkpoints[-1]) if checkpoints else None
    _coordinate(roster, name, config, latest, warm_start, sites, **options)


def _coordinate(
    roster: Roster,
    name: str,
    config: Config,
    resume_from: str | None,
    warm_start: str | None,
    sites: str | None,
    timeout: float,
    listen: str | None,
) -> None:
    from fedgraph.deploy.coordinator import Coordinator
    from fedgraph.deploy.transport.hub import Hub

    known = list(roster.sites())
    names = known if sites is None else sorted({site.strip() for site in sites.split(",")})
    require(names, f"There are no sites. Run: fedgraph coordinator invite {roster.folder} NAME")
    for site in names:
        require(site in known, f"There is no site '{site}'. The sites are: {', '.join(known)}.")
    require(0 < timeout < 1e7, "--timeout must be a positive number of seconds.")
    credentials.check_certificate(roster.certificate)
    credentials.warn_of_expiry(roster.certificate)
    output = roster.folder / "results" / name
    coordinator = Coordinator(name, config, names, output, resume_from, warm_start)
    coordinator.advise(f"fedgraph coordinator resume {roster.folder} --name {name}")

    hub, masking = Hub(roster, names), "with" if coordinator.secure else "WITHOUT"
    with hub.serving(*credentials.split_address(listen or roster.address)):
        fingerprint = coordinator.job.fingerprint
        show(f"Job {name}, fingerprint {fingerprint}, {masking} secure aggregation")
        saved = coordinator.federation.config | {"warm_start": warm_start, "sites": names}
        output.mkdir(parents=True, exist_ok=True)
        write_text(output / SAVED, yaml.safe_dump(saved, sort_keys=False))
        coordinator.run(hub, timeout)


def _describe(roster: Roster) -> None:
    end = credentials.validity(roster.certificate)[1]
    show(f"Coordinator at {roster.address}")
    show(f"Certificate {credentials.fingerprint(roster.certificate)}, valid until {end:%Y-%m-%d}")
