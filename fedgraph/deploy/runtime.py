"""The runtime whose sites are on other machines."""

import logging
import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Protocol

import torch

from fedgraph.core.messages import Broadcast, Totals, Update
from fedgraph.core.runtime import Expected
from fedgraph.deploy import digits, wire
from fedgraph.deploy.channel import FOR_LETTERS, Signatures
from fedgraph.deploy.job import Job
from fedgraph.deploy.peers import roster_fingerprint
from fedgraph.deploy.secure import SecureSum
from fedgraph.errors import require
from fedgraph.steps.columns.agreement import is_open

log = logging.getLogger("fedgraph")

# For the size limit: the longest that a dimension of no fixed length may be, and room for headers.
FREE_LENGTH = 2**12
SLACK_BYTES = 2**20
BYTES_PER_VALUE = 4 * digits.ANY_SCALE.digits
LETTER_BYTES = 2**28
FAREWELL_SECONDS = 10
REFUSES = "it refuses the job"


class Link(Protocol):
    """What carries bytes to the sites, and back."""

    def online(self) -> set[str]:
        """The sites that are connected now."""

    def keys(self) -> dict[str, str]:
        """The public key of each site that has joined."""

    def ask(self, requests: Mapping[str, bytes], timeout: float) -> dict[str, bytes]:
        """The replies that came in time."""


class RemoteSites:
    """Sends each site its broadcast, and gathers plain or masked uploads.

    Args:
        link: The way to the sites.
        job: What they are asked to run.
        names: The sites of the federation.
        timeout: Seconds to wait for the sites, for each message.
        any_scale: The statistics that need wider integers in a secure sum.
    """

    def __init__(
        self, link: Link, job: Job, names: list[str], timeout: float, any_scale: Collection[str]
    ) -> None:
        self.link, self.job, self.names, self.timeout = link, job, sorted(names), timeout
        self.secure, self.any_scale = job.config["model"]["secure_aggregation"], any_scale
        self._without_values: dict[str, Update] = {}
        self._limit = SLACK_BYTES

    def site_names(self) -> list[str]:
        return self.names

    def offer(self) -> None:
        """Wait for the sites, and stop before any upload if one of them refuses the job."""
        deadline, shown = time.monotonic() + self.timeout, None
        while (away := set(self.names) - self.link.online()) and time.monotonic() < deadline:
            if away != shown:
                log.info(f"Waiting up to {self.timeout:g} s for {', '.join(sorted(away))}")
            shown = away
            time.sleep(0.2)
        self.job = replace(self.job, roster=self.link.keys())
        log.info(f"The roster is {roster_fingerprint(self.job.roster)}")
        present = {site: dict[str, Any]() for site in set(self.names) - away}
        needs = self._ask("offer", present, lambda _, fewest: int(fewest))
        refusing = [
            update for update in self._without_values.values() if update.error.startswith(REFUSES)
        ]
        problems = [f"Site '{update.site}': {update.error}." for update in refusing]
        share = self.job.config["model"].get("participation", 1)
        count = math.ceil(round(share * len(self.names), 6))
        problems += [
            f"Site '{site}' joins no secure total of fewer than {fewest} sites (min_sites), and a "
            f"round would have {count}."
            for site, fewest in needs.items()
            if self.secure and count < fewest
        ]
        require(not problems, "\n".join(["The job did not start.", *problems]))

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        start, self._without_values = time.monotonic(), {}
        shapes = [shape for parts in expected.values() for shape in parts.values()]
        cells = sum(math.prod(FREE_LENGTH if n is None else n for n in shape) for shape in shapes)
        plain = {site: {"broadcast": sent.to_plain()} for site, sent in broadcasts.items()}
        if any(broadcast.letters for broadcast in broadcasts.values()):
            plain = self._with_letters(plain)
        self._limit = BYTES_PER_VALUE * cells + SLACK_BYTES
        if self.secure and not is_open(expected):
            values = self._secure_total(plain, expected)
        else:
            values = self._ask("plain", plain, _read_values)
        round = max((broadcast.round for broadcast in broadcasts.values()), default=0)
        log.info(
            f"{f'Round {round}' if round else 'Set-up':9}{len(values)} of {len(broadcasts)} sites "
            f"{time.monotonic() - start:6.1f} s  {', '.join(expected) or 'Results delivered'}"
        )
        # A site may be lost after its upload, which then still counts.
        updates = self._without_values | {
            site: Update(site, upload) for site, upload in values.items()
        }
        return list(updates.values())

    def end(self, failure: str) -> None:
        """Tell the sites that the job is over."""
        request = self._request("end", {"failure": failure})
        patience = min(self.timeout, FAREWELL_SECONDS) if failure else self.timeout
        self.link.ask(dict.fromkeys(self.names, request), patience)

    def _with_letters(self, requests: dict[str, Any]) -> dict[str, Any]:
        """The requests of the sites that wrote, each with the sealed letters that it was sent."""
        self._limit, signatures = LETTER_BYTES, Signatures(self.job.roster, FOR_LETTERS)
        offers = self._ask("letter keys", {site: {} for site in requests}, signatures.checked)
        writing = {site: requests[site] | {"offers": offers} for site in offers}
        sent = self._ask("letters", writing, _read_boxes)
        return {
            site: requests[site] | {"boxes": {s: sent[s][site] for s in sent if site in sent[s]}}
            for site in sent
        }

    def _secure_total(self, requests: dict[str, Any], expected: Expected) -> dict[str, Totals]:
        shapes = digits.shapes(expected, self.any_scale)
        secure_sum = SecureSum(self._ask, self.job.roster, requests, shapes)
        sites, sums = secure_sum.run()
        self._without_values |= {s: Update(s, error=why) for s, why in secure_sum.too_few.items()}
        if not sites:
            return {}
        # Only the total is known. The first site stands for it, and the others add nothing.
        totals = digits.decode(sums, expected, self.any_scale)
        zeros = {
            name: {k: torch.zeros_like(v) for k, v in total.items()}
            for name, total in totals.items()
        }
        return dict.fromkeys(sites, zeros) | {sites[0]: totals}

    def _ask(
        self, step: str, arguments: Mapping[str, dict[str, Any]], read: Callable[[str, Any], Any]
    ) -> dict[str, Any]:
        """What `read` makes of each site's answer. For any other site, note why there is none."""
        requests = {site: self._request(step, given) for site, given in arguments.items()}
        replies, answers = self.link.ask(requests, self.timeout), {}
        for site in sorted(requests):
            try:
                reply = self._opened(replies.get(site))
                if "answer" in reply:
                    answers[site] = read(site, reply["answer"])
                    continue
                problem = _problem(reply)
            except wire.MALFORMED:
                problem = "its reply is malformed"
            self._without_values[site] = Update(site, error=problem)
        return answers

    def _request(self, step: str, arguments: dict[str, Any]) -> bytes:
        return wire.encode({"step": step, "job": vars(self.job), "arguments": arguments})

    def _opened(self, payload: bytes | None) -> dict[str, Any]:
        if payload is None:
            return {"problem": "it did not answer"}
        if (size := len(payload)) > self._limit:
            return {"problem": f"its reply of {size:,} bytes is over the limit of {self._limit:,}"}
        return wire.decode(payload)


def _problem(reply: dict[str, Any]) -> str:
    if "refused" in reply:
        return f"{REFUSES}. {wire.printable(reply['refused']).removesuffix('.')}"
    if "failed" in reply:
        return "it failed; its own log says why"
    return "" if "too_small" in reply else wire.printable(reply["problem"])


def _read_boxes(site: str, answer: dict[str, bytes]) -> dict[str, bytes]:
    if not all(isinstance(box, bytes) for box in answer.values()):
        raise TypeError("A letter is not sealed.")
    return answer


def _read_values(site: str, answer: Totals) -> Totals:
    tensors = (value for parts in answer.values() for value in parts.values())
    if not all(isinstance(value, torch.Tensor) for value in tensors):
        raise TypeError("An upload is not a tensor.")
    return answer
