"""A site's end: a client of Flower's Fleet API. It opens no port, and fetches no app."""

import contextlib
import logging
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import TypeVar
from urllib.request import getproxies

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import PullObjectRequest, PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.protobuf.client import ProtobufCall, ProtobufRequestContext
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedgraph.deploy.credentials import Invitation, check_certificate, public_text, warn_of_expiry
from fedgraph.deploy.greeting import HELLO, Hello
from fedgraph.deploy.job import VERSION
from fedgraph.deploy.transport.envelope import payload_of, take_apart, wrap
from fedgraph.deploy.wire import printable
from fedgraph.errors import FedGraphError, require

log = logging.getLogger("fedgraph")
T = TypeVar("T")

# A site asks for messages often just after one, and then less and less often.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 1.0
REDIAL_SECONDS = 2
BEAT_SECONDS = 3
# Flower takes a site for lost after twice this many seconds without a heartbeat.
BEAT_PROMISE = 15
# The seconds of silence after which each try of a request is given up. After the last, it redials.
PATIENCE = (5, 10, 20, 60)
RETRY_PAUSE = 0.1
# Even a small message is five objects, and each takes a request.
AT_ONCE = 5


class _Retry:
    """Sends a request again if it was lost. Each of them can be repeated without harm."""

    def intercept(self, context: ProtobufRequestContext, call_next: ProtobufCall) -> httpx.Response:
        def attempt(seconds: float) -> httpx.Response:
            context.request.extensions["timeout"] = httpx.Timeout(seconds).as_dict()
            return call_next(context)

        for seconds in PATIENCE[:-1]:
            with contextlib.suppress(httpx.TransportError):
                return attempt(seconds)
            time.sleep(RETRY_PAUSE)
        return attempt(PATIENCE[-1])


class Line:
    """Calls the coordinator of an invitation, and trusts no certificate but the one in it."""

    def __init__(self, invitation: Invitation, key: EllipticCurvePrivateKey) -> None:
        check_certificate(invitation.certificate)
        self.invitation, self.key = invitation, key
        self.url = f"https://{invitation.address}"
        self.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.trust.load_verify_locations(cadata=invitation.certificate)
        signer = NodeAuthHttpInterceptor(key, key.public_key())
        try:
            self.fleet = FleetHttpClient(
                self.url, interceptors=[signer, _Retry()], verify=self.trust
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise FedGraphError(
                "A proxy that the environment names cannot be used. Set HTTPS_PROXY to "
                "http://HOST:PORT, and unset HTTP_PROXY and ALL_PROXY."
            ) from error
        self.fleet._client.follow_redirects = False  # Or a coordinator could aim it anywhere.
        self._last = ("", b"")  # The id of the last message, and the reply to it.

    def serve(self, handle: Callable[[bytes], bytes], done: Callable[[], bool]) -> None:
        """Answer messages until `done`. Call again, for as long as it takes, if the line drops."""
        while not done():
            time.sleep(REDIAL_SECONDS)  # The coordinator of the last job may still be closing.
            warn_of_expiry(self.invitation.certificate)
            node = self._dial()
            log.info(f"Connected to {self.invitation.address}")
            try:
                with self._heartbeat(node):
                    pause = SHORTEST_PAUSE
                    while not done():
                        time.sleep(pause)
                        answered = self._answer_one(node, handle)
                        pause = SHORTEST_PAUSE if answered else min(1.3 * pause, LONGEST_PAUSE)
            except httpx.HTTPError as error:
                log.warning(f"The connection was lost: {printable(error).split('For more')[0]}")

    def _dial(self) -> Node:
        shown = None
        while not isinstance(answer := self._greet(), Node):
            if answer != shown:
                log.info(f"Waiting for a job from {self.invitation.address}: {answer}.")
            shown = answer
            time.sleep(REDIAL_SECONDS)
        return answer

    def _greet(self) -> Node | str:
        """This site's node in the running job, or why it has none yet."""
        invitation = self.invitation
        check_certificate(invitation.certificate)
        hello = Hello(
            invitation.name, invitation.token, public_text(self.key), VERSION, time.time()
        )
        try:
            response = httpx.post(self.url + HELLO, json=vars(hello), verify=self.trust)
        except httpx.HTTPError as error:
            require(
                "CERTIFICATE_VERIFY_FAILED" not in str(error),
                f"The server at {invitation.address} does not have the invitation's certificate. "
                "If the coordinator has made a new one, ask for a new invitation. A proxy "
                "must pass this address on without inspecting TLS.",
            )
            if proxy := [name for name in ("https", "all") if name in getproxies()]:
                return f"it cannot be reached ({printable(error)}; {proxy[0].upper()}_PROXY is set)"
            refused = "refused" in str(error)
            return "none is running" if refused else f"it cannot be reached ({printable(error)})"
        if response.status_code == HTTPStatus.FORBIDDEN:
            raise FedGraphError(printable(response.json()["detail"]))
        require(
            response.status_code != HTTPStatus.NOT_FOUND,
            f"{invitation.address} is not a `fedgraph coordinator`.",
        )
        node = response.json()["node"] if response.is_success else None
        return Node(node_id=node) if node else "this site is not in the one that is running"

    @contextlib.contextmanager
    def _heartbeat(self, node: Node) -> Iterator[None]:
        """A heartbeat also brings a node online, without the wait that follows a crash."""
        stop = threading.Event()
        request = SendNodeHeartbeatRequest(node=node, heartbeat_interval=BEAT_PROMISE)

        def beat() -> None:
            while not stop.wait(BEAT_SECONDS):
                with contextlib.suppress(httpx.HTTPError):  # The next pull meets it too.
                    self.fleet.SendNodeHeartbeat(request)

        self.fleet.SendNodeHeartbeat(request)
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _answer_one(self, node: Node, handle: Callable[[bytes], bytes]) -> bool:
        pulled = self.fleet.PullMessages(PullMessagesRequest(node=node))
        if not pulled.messages_list:
            return False
        asked, tree = message_from_proto(pulled.messages_list[0]), pulled.message_object_trees[0]
        about = {"node": node, "run_id": asked.metadata.run_id}

        def pull(key: str) -> bytes:
            return self.fleet.PullObject(PullObjectRequest(object_id=key, **about)).object_content  # type: ignore[arg-type]

        objects = _for_each(pull, [part.object_id for part in iterate_object_tree(tree)])
        if not all(objects.values()):  # The coordinator has stopped waiting for it.
            return True

        # A message comes again if its reply was lost, and no stage of a sum may run twice.
        if self._last[0] != tree.object_id:
            self._last = tree.object_id, handle(payload_of(tree, objects))
        head, tree, objects = take_apart(Message(wrap(self._last[1]), reply_to=asked))
        announcement = PushMessagesRequest(
            node=node, messages_list=[message_to_proto(head)], message_object_trees=[tree]
        )
        pushed = self.fleet.PushMessages(announcement)
        about["session_id"] = pushed.session_id

        def push(key: str) -> object:
            request = PushObjectRequest(object_id=key, object_content=objects[key], **about)  # type: ignore[arg-type]
            return self.fleet.PushObject(request)

        _for_each(push, list(objects.keys() & set(pushed.objects_to_push)))
        return True


def _for_each(request: Callable[[str], T], keys: list[str]) -> dict[str, T]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(keys, pool.map(request, keys), strict=True))
