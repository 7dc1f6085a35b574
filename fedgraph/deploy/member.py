"""A site's answer to each message. Only a refusal's text ever goes back to the coordinator."""

import logging
from typing import Any

from fedgraph.core.messages import Totals
from fedgraph.deploy import digits, wire
from fedgraph.deploy.channel import FOR_LETTERS, Channel, Signatures
from fedgraph.deploy.job import Job
from fedgraph.deploy.masking import Masker
from fedgraph.deploy.site_folder import SiteFolder
from fedgraph.deploy.work import Undelivered
from fedgraph.errors import FedGraphError, Refusal, refuse_unless

log = logging.getLogger("fedgraph")


class TooSmall(Exception):
    """The site has fewer nodes than an upload must cover."""


class Member:
    """Turns a request's bytes into a reply's.

    Attributes:
        ended: Once the coordinator has ended a job, why it failed here, or "" if it did not.
    """

    def __init__(self, site: SiteFolder) -> None:
        self.site, self.masker = site, Masker(site.name, site.key)
        self._channel: Channel | None = None
        self.ended: str | None = None
        self._problem, self._delivered = "", False

    def handle(self, payload: bytes) -> bytes:
        try:
            request = wire.decode(payload)
            return wire.encode({"answer": self._answer(**request)})
        except TooSmall:
            return wire.encode({"too_small": True})
        except Undelivered as error:
            self._problem = str(error)
            log.error(self._problem)
            return wire.encode({"answer": {}})
        except Refusal as refusal:
            self._problem = f"This site refused: {wire.printable(refusal)}"
            log.warning(self._problem)
            return wire.encode({"refused": str(refusal)})
        except Exception as error:  # Its text can quote the site's data, so it stays here.
            expected = isinstance(error, FedGraphError | OSError)
            self._problem = f"This site could not answer: {error}"
            log.error(self._problem, exc_info=not expected)
            return wire.encode({"failed": True})

    def _answer(self, step: str, job: dict[str, Any], arguments: dict[str, Any]) -> object:
        if step != "end":
            self.site.check_roster(job["roster"])
        match step:
            case "offer":
                self.site.work_on(Job(**job))
                return self.site.policy.min_sites
            case "plain":
                work = self.site.work_on(Job(**job))
                values = work.answer(arguments["broadcast"], False, self._inbox(arguments))
                self._delivered = arguments["broadcast"]["deliver"]
                return values
            case "letter keys":
                signatures = Signatures(job["roster"], FOR_LETTERS)
                self._channel = Channel(self.site.name, self.site.key, signatures)
                return self._channel.offer
            case "letters":
                work, offers = self.site.work_on(Job(**job)), arguments["offers"]
                return self._open_channel().seal(
                    offers, work.write_letters(arguments["broadcast"], offers)
                )
            case "keys":
                return self.masker.keys(job["roster"], self.site.policy.min_sites)
            case "shares":
                return self.masker.shares(**arguments)
            case "masked":
                work = self.site.work_on(Job(**job))
                if not (
                    values := work.answer(arguments["broadcast"], True, self._inbox(arguments))
                ):
                    raise TooSmall
                integers = digits.encode(values, work.any_scale)
                return self.masker.masked(arguments["sealed"], integers)
            case "reveal":
                return self.masker.reveal(**arguments)
            case "end":
                missed = "" if self._delivered else self._problem or "This site got no results."
                failure = wire.printable(arguments["failure"])
                self.ended = f"{failure} {self._problem}".strip() if failure else missed
                self._problem, self._delivered = "", False
                return None
        raise Refusal(f"There is no step '{step}'.")

    def _inbox(self, arguments: dict[str, Any]) -> dict[str, Totals]:
        return self._open_channel().open(arguments["boxes"]) if "boxes" in arguments else {}

    def _open_channel(self) -> Channel:
        refuse_unless(self._channel, "It has no keys for letters. It may have been started again.")
        assert self._channel
        return self._channel
