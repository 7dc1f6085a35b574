"""`fedgraph site`: join a federation, preview a job, serve, and check the roster."""

from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from fedgraph.cli import Call
from fedgraph.cli.actions import Actions, job_config
from fedgraph.deploy import credentials
from fedgraph.deploy.credentials import Invitation
from fedgraph.deploy.peers import PinnedRoster, changes, roster_fingerprint, roster_lines
from fedgraph.errors import FedGraphError, require
from fedgraph.output import show
from fedgraph.run.config import SHIPPED, merge, read_config, strings
from fedgraph.run.parser import CommandParser

if TYPE_CHECKING:
    from fedgraph.deploy.site_folder import SiteFolder


def main(call: Call) -> None:
    require(not (call.ckpt_path or call.warm_start), "fedgraph site takes no checkpoint.")
    actions = Actions(call)
    joining = actions.add(join, "Give --data.source, and any other --data flag or --config.")
    joining.add_argument("invitation", type=Path, help="The file from the coordinator.")
    actions.add(preview, "Give the job's --config and flags, as the coordinator would.")
    actions.add(serve).add_argument("--once", action="store_true", help="End after one job.")
    actions.add(roster).add_argument(
        "--accept", metavar="FINGERPRINT", help="Pin the changed roster that has this fingerprint."
    )
    actions.run()


def join(folder: Path, invitation: Path, call: Call) -> None:
    """Check the data, and make the site's folder, with a key and a policy. Nothing is sent."""
    from fedgraph.data.loader import SiteLoader
    from fedgraph.deploy.site_folder import POLICY, SiteFolder

    parser = CommandParser.for_command(call.about)
    parser.add_class_arguments(SiteLoader, "data", skip={"seed"})
    config = merge(*call.configs.values())
    given = {"data": config.pop("data", {})}
    if config:
        show(f"Not used, since the coordinator's job sets it: {', '.join(config)}.")
    usual, parsed = (
        parser.plain(parser.parse_over(*arguments))["data"]
        for arguments in (({}, []), (given, call.flags))
    )
    data = {key: value for key, value in parsed.items() if value != usual[key]}
    site = SiteFolder.join(folder, Invitation.read(invitation), data)
    show(
        f"\nThis is site '{site.name}', of the coordinator at {site.invitation.address}.",
        f"Its certificate: {credentials.fingerprint(site.invitation.certificate)}",
        f"This site's key: {credentials.fingerprint(credentials.public_text(site.key))}",
        f"Next, read {folder / POLICY}, and run: fedgraph site preview {folder}",
    )


def preview(folder: Path, call: Call) -> None:
    """List every upload that a job would make on this site's data. Nothing is sent."""
    from fedgraph.deploy import policy, preview

    site = _open(folder)
    # The config may have come from the coordinator. Shipped methods can be seen, allowed or not.
    shipped = [read_config(path) for path in (SHIPPED / "methods").glob("*.yaml")]
    allowed = site.policy.known_names()
    for config in call.configs.values():
        settings = {key: value for key, value in config.items() if key != "import_from"}
        policy.check_names(settings, allowed | set(strings(shipped)))
    preview.preview(site, job_config(call), allowed)


def serve(folder: Path, once: bool) -> None:
    """Wait for jobs, and run those that the policy allows."""
    from fedgraph.deploy.member import Member
    from fedgraph.deploy.transport.line import Line

    site = _open(folder)
    member, line = Member(site), Line(site.invitation, site.key)
    try:
        with FileLock(folder / "serving.lock", blocking=False):
            while True:
                line.serve(member.handle, done=lambda: member.ended is not None)
                failure, member.ended = member.ended, None
                site.rest()
                if once:
                    require(not failure, f"The job failed. {failure}")
                    return
                show(f"The job failed. {failure}" if failure else "The job is done.")
    except Timeout as error:
        raise FedGraphError(f"Another process is serving {folder}.") from error


def roster(folder: Path, accept: str | None) -> None:
    """Show the sites whose keys this site trusts, and any change that waits to be accepted."""
    from fedgraph.deploy.site_folder import SiteFolder

    held = PinnedRoster(SiteFolder(folder).path)
    if accept is not None:
        held.accept(accept)
    if not (pinned := held.pinned):
        show("No roster is pinned yet. This site pins that of the first job that it is offered.")
        return
    show(f"Pinned: {roster_fingerprint(pinned)}", *roster_lines(pinned))
    if offered := held.offered:
        show(
            f"\nOffered and refused: {roster_fingerprint(offered)}",
            *roster_lines(offered),
            f"In it, {changes(pinned, offered)}.",
            "Ask the officers of these sites for their fingerprint, and not the coordinator. Then:",
            f"  fedgraph site roster {folder} --accept FINGERPRINT",
        )


def _open(folder: Path) -> "SiteFolder":
    from fedgraph.deploy.site_folder import SiteFolder, check_data

    site = SiteFolder(folder)
    check_data(site.policy, site.name, folder)
    return site
