"""`fedgraph coordinator`: set up, invite and remove sites, and run or resume a job."""

from datetime import datetime
from pathlib import Path

from fedgraph.cli import Call
from fedgraph.cli.actions import SECURE, Actions, job_config
from fedgraph.deploy import credentials
from fedgraph.deploy.job import NAME
from fedgraph.deploy.roster import Roster
from fedgraph.errors import require
from fedgraph.run.config import Config, import_from, merge

DAYS = 730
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
    resuming.add_argument("--name", help="The job's name; by default the one saved last.")
    for own in (running, resuming):
        own.add_argument("--sites", help="The sites, separated by commas; by default all.")
        own.add_argument("--timeout", type=float, default=300, help="Seconds to wait for a site.")
        own.add_argument("--listen", help="The HOST:PORT to listen on, if not the address.")
    for own in (first, actions.add(renew)):
        own.add_argument("--days", type=int, default=DAYS, help="The certificate's life.")
    actions.run()


def init(folder: Path, address: str, days: int) -> None:
    """Make the coordinator's folder, with a key and a certificate."""
    _describe(Roster.create(folder, address, days))
    print(f"Next, for each site: fedgraph coordinator invite {folder} NAME")


def invite(folder: Path, name: str, output: Path | None) -> None:
    """Write a site's invitation."""
    roster, output = Roster(folder), output or Path(f"{name}.invitation")
    credentials.check_certificate(roster.certificate)
    roster.invite(name, output)
    print(f"Wrote {output}. Send it to site '{name}' privately: it admits whoever uses it first.")


def sites(folder: Path) -> None:
    """List the sites, with the fingerprints of their keys."""
    _describe(roster := Roster(folder))
    entries = roster.sites()
    width = max(map(len, ["site", *entries]))
    print(f"\n{'site':{width}}  {'invited':10}  {'joined':10}  key")
    for name, own in entries.items():
        key = credentials.fingerprint(own["key"]) if "key" in own else "it has not called yet"
        print(f"{name:{width}}  {own['invited']}  {own.get('joined', ''):10}  {key}")


def remove(folder: Path, name: str) -> None:
    """Shut a site out, even from a running job."""
    Roster(folder).remove(name)
    print(f"Removed site '{name}'. Its key and its invitation are of no use now.")


def renew(folder: Path, days: int) -> None:
    """Make a new certificate."""
    (roster := Roster(folder)).renew(days)
    _describe(roster)
    print("Invite each site again. It then joins in its own folder, and keeps its key and policy.")


def run(folder: Path, call: Call, name: str | None, **options: str) -> None:
    """Run a job with the sites, under secure aggregation unless its config says not."""
    roster, name = Roster(folder), name or f"{datetime.now():%Y-%m-%d-%H%M%S}"
    require(not call.ckpt_path, "To take up a job, use `fedgraph coordinator resume`.")
    require(NAME.fullmatch(name), "A job's name may have up to 64 letters, digits, - and _.")
    require(
        not _checkpoints(folder, name), f"There is a job '{name}'. Resume it, or give another name."
    )
    saved = [_saved_config(call.warm_start)] if call.warm_start else []
    config = job_config(call, *(merge(own, SECURE) for own in saved))
    _coordinate(roster, name, config, None, call.warm_start, **options)  # type: ignore[arg-type]


def resume(folder: Path, call: Call, name: str | None, **options: str) -> None:
    """Go on with a job from its last whole round."""
    roster = Roster(folder)
    require(not (call.ckpt_path or call.warm_start), "resume takes a job's --name, no checkpoint.")
    found = _checkpoints(folder, name or "*")
    require(found, f"No job {f'{name} ' if name else ''}in {folder} has got past its set-up.")
    latest = max(found, key=lambda path: path.stat().st_mtime)
    config = job_config(call, _saved_config(str(latest)))
    _coordinate(roster, latest.parents[3].name, config, str(latest), None, **options)  # type: ignore[arg-type]


def _coordinate(
    roster: Roster,
    name: str,
    config: Config,
    resume_from: str | None,
    earlier: str | None,
    sites: str | None,
    timeout: float,
    listen: str | None,
) -> None:
    from fedgraph.deploy.coordinator import Coordinator
    from fedgraph.deploy.transport.hub import Hub

    known = list(roster.sites())
    names = known if sites is None else sorted({own.strip() for own in sites.split(",")})
    require(names, f"There are no sites. Run: fedgraph coordinator invite {roster.folder} NAME")
    for site in names:
        require(site in known, f"There is no site '{site}'. The sites are: {', '.join(known)}.")
    require(0 < timeout < 1e7, "--timeout must be a positive number of seconds.")
    credentials.check_certificate(roster.certificate)
    credentials.warn_of_expiry(roster.certificate)
    output = roster.folder / "results" / name
    coordinator = Coordinator(name, config, names, output, resume_from, earlier)
    coordinator.advise(f"fedgraph coordinator resume {roster.folder} --name {name}")
    masking = "with" if config["model"]["secure_aggregation"] else "WITHOUT"
    hub = Hub(roster, names)
    with hub.serving(*credentials.split_address(listen or roster.address)):
        print(
            f"Job {name}, fingerprint {coordinator.job.fingerprint}, {masking} secure aggregation"
        )
        coordinator.run(hub, timeout)


def _checkpoints(folder: Path, name: str) -> list[Path]:
    return list(folder.glob(f"results/{name}/{CHECKPOINTS}"))


def _saved_config(path: str) -> Config:
    from fedgraph.run.checkpoint import read_checkpoint

    saved = read_checkpoint(path)["config"]
    import_from(saved.get("import_from", []))
    return saved


def _describe(roster: Roster) -> None:
    end = credentials.validity(roster.certificate)[1]
    print(f"Coordinator at {roster.address}")
    print(f"Certificate {credentials.fingerprint(roster.certificate)}, valid until {end:%Y-%m-%d}")
