"""What a site says when it calls, and the checks that give a failure to connect its cause."""

from dataclasses import dataclass

from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_TOLERANCE

from fedgraph.deploy.job import VERSION
from fedgraph.deploy.wire import printable
from fedgraph.errors import require

HELLO = "/fedgraph/hello"
# Flower's limits on the time in a site's signature, less a margin.
MAX_AHEAD = SYSTEM_TIME_TOLERANCE - 1
MAX_BEHIND = TIMESTAMP_TOLERANCE - 60


@dataclass(frozen=True)
class Hello:
    """A site's name, its invitation's token, its public key, its version and its time."""

    name: str
    token: str
    key: str
    version: str
    time: float


def check_version(site: str, coordinator: str) -> None:
    require(
        site == coordinator,
        f"The site has fedgraph {printable(site, 20)}, and the coordinator "
        f"{printable(coordinator, 20)}. Install the same version on both.",
    )


def check_greeting(hello: Hello, now: float) -> None:
    check_version(hello.version, VERSION)
    ahead = hello.time - now
    require(
        -MAX_BEHIND < ahead < MAX_AHEAD,
        f"The site's clock is {abs(ahead):.0f} s {'ahead of' if ahead > 0 else 'behind'} the "
        f"coordinator's. It may be up to {MAX_AHEAD} s ahead, or {MAX_BEHIND} s behind. Set both "
        "clocks from a time server.",
    )
