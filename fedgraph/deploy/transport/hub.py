"""The coordinator's end: Flower's Fleet API alone, served for the length of one job.

It leaves out Flower's other API, which registers nodes and starts apps with no login.
"""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from types import SimpleNamespace

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from flwr.app import Message, Metadata
from flwr.app.message import make_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID, Status
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, NodeStatus, TaskType
from flwr.supercore.error import http_error_translator
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.object_store import NoObjectInStoreError
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.supercore.run import RunStatus
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router as fleet_router

from fedgraph.deploy.greeting import HELLO, Hello, check_greeting
from fedgraph.deploy.roster import Roster
from fedgraph.deploy.transport.envelope import payload_of, take_apart, wrap
from fedgraph.errors import FedGraphError

log = logging.getLogger("fedgraph")

POLL_SECONDS = 0.02
# Looking who is online reads a file for each site, so it is done less often.
LOOK_SECONDS = 1.0
# Flower sends a message in chunks of 5 MiB.
MAX_REQUEST_BYTES = 6 * 2**20


class _State(InMemoryLinkState):
    def get_run_status(self, run_ids: set[int]) -> dict[int, RunStatus]:
        """Flower would wait for the heartbeats of an app. This run lasts as long as its process."""
        return {run_id: RunStatus(Status.RUNNING, "", "") for run_id in run_ids}

    def get_message_ins(
        self, node_id: int, limit: int | None, *, run_id: int | None = None
    ) -> list[Message]:
        """Flower hands a message out once. Here it is handed out until its whole reply has come."""
        with self.lock:
            for key, message in list(self.message_ins_store.items()):
                if message.metadata.dst_node_id == node_id and not self.reply_to(key):
                    if part := self.message_ins_id_to_message_res_id.pop(key, None):
                        del self.message_res_store[part]
                    message.metadata.delivered_at = ""
            return super().get_message_ins(node_id, limit, run_id=run_id)

    def reply_to(self, message_id: str) -> tuple[ObjectTree, dict[str, bytes]] | None:
        """The tree and the objects of a reply, once all of them have come."""
        store = self.object_store
        try:
            tree = store.get_object_tree(self.message_ins_id_to_message_res_id[message_id])
        except (KeyError, NoObjectInStoreError):
            return None
        keys = [part.object_id for part in iterate_object_tree(tree)]
        objects = {key: store.get(key) or b"" for key in keys}
        return (tree, objects) if all(objects.values()) else None


class Hub:
    """A link to the given `sites` of a roster. A site's name comes from its key."""

    def __init__(self, roster: Roster, sites: list[str]) -> None:
        self.roster, self.sites = roster, sites
        self.state = _State(NoOpFederationManager(), InMemoryObjectStore())
        self.run_id = self.state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        self._nodes: dict[str, int] = {}
        self._missed: set[str] = set()

    @contextlib.contextmanager
    def serving(self, host: str, port: int) -> Iterator[None]:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise FedGraphError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Is a job running "
                "already? If the address is not this machine's own, give --listen."
            ) from error
        # Otherwise each small reply waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        certificate, key = self.roster.tls_files()
        settings = uvicorn.Config(
            self._app(),
            ssl_certfile=certificate,
            ssl_keyfile=key,
            ws="none",
            log_config=None,
            log_level="critical",
            timeout_keep_alive=75,  # Longer than a client's, so that no request meets a closing.
            timeout_graceful_shutdown=1,
        )
        logging.getLogger("flwr").setLevel(logging.CRITICAL)  # It has a line for every reply.
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(5)
            listener.close()

    def online(self) -> set[str]:
        for site, node in list(self._nodes.items()):
            if not self.roster.holds(site, self.state.nodes[node].public_key):
                log.warning(f"Site '{site}' was removed.")
                self.state.delete_node(NOOP_FLWR_AID, self._nodes.pop(site))
        up = {node.node_id for node in self.state.get_node_info(statuses=[NodeStatus.ONLINE])}
        return {site for site, node in list(self._nodes.items()) if node in up}

    def keys(self) -> dict[str, str]:
        return self.roster.keys()

    def ask(self, requests: Mapping[str, bytes], timeout: float) -> dict[str, bytes]:
        """A silent site may be back, so it is waited for, unless it missed the last message too."""
        online, replies = self.online(), {}
        asked = (requests.keys() & self._nodes.copy().keys()) - (self._missed - online)
        sent = {site: self._post(site, requests[site], timeout) for site in asked}
        waiting, silent, deadline = set(sent), set[str](), time.monotonic() + timeout
        looked = time.monotonic()
        while waiting and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if time.monotonic() - looked > LOOK_SECONDS:
                online, looked = self.online(), time.monotonic()
            for site in waiting:
                if reply := self.state.reply_to(sent[site]):
                    replies[site] = payload_of(*reply)
            waiting = {site for site in waiting - replies.keys() if site in self._nodes}
            waiting -= self._missed - online
            for site in sorted(waiting - online - silent):
                left = deadline - time.monotonic()
                log.warning(f"Site '{site}' has gone silent. Waiting up to {left:.0f} s for it.")
            silent |= waiting - online
        self._missed = (self._missed | asked) - replies.keys()
        with self.state.lock:
            self.state.delete_messages(set(sent.values()))
            self.state.delete_sessions_in_run(self.run_id)
            self.state.object_store.delete_objects_in_run(self.run_id)
        return replies

    def _post(self, site: str, payload: bytes, timeout: float) -> str:
        metadata = Metadata(
            run_id=self.run_id,
            message_id="",
            src_node_id=SUPERLINK_NODE_ID,
            dst_node_id=self._nodes[site],
            reply_to_message_id="",
            group_id="",
            created_at=time.time(),
            ttl=timeout,
            message_type="query",
        )
        head, tree, objects = take_apart(make_message(metadata, wrap(payload)))
        for key in self.state.object_store.preregister(self.run_id, tree):
            self.state.object_store.put(key, objects[key])
        self.state.store_message_ins(head)
        return tree.object_id

    def _app(self) -> FastAPI:
        app = FastAPI(openapi_url=None)
        app.state.linkstate_factory = SimpleNamespace(state=lambda: self.state)
        app.state.enable_supernode_auth = True
        app.include_router(fleet_router)
        app.post(HELLO)(self._hello)
        # The last one added sees a request first.
        app.add_middleware(NodeAuthMiddleware)
        app.add_middleware(ProtobufTranslationMiddleware)
        app.middleware("http")(http_error_translator)
        app.middleware("http")(_limit_size)
        return app

    async def _hello(self, hello: Hello) -> dict[str, int | None]:
        """Let a site in, or say why not. Flower would only answer "unauthorised"."""
        try:
            self.roster.enrol(hello.name, hello.token, hello.key)
        except FedGraphError as error:
            raise HTTPException(403, str(error)) from error
        try:
            check_greeting(hello, time.time())
        except FedGraphError as error:
            log.warning(f"Site '{hello.name}' cannot connect. {error}")
            raise HTTPException(403, str(error)) from error
        if hello.name not in self.sites:
            return {"node": None}
        key = hello.key.encode()
        node = self.state.get_node_id_by_public_key(key)
        if node is None:
            self.state.node_public_key_to_node_id.pop(key, None)  # It may have been removed.
            node = self.state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0)
        self._nodes[hello.name] = node
        log.info(f"Site '{hello.name}' has connected.")
        return {"node": node}


async def _limit_size(
    request: Request, go_on: Callable[[Request], Awaitable[Response]]
) -> Response:
    """Flower reads a whole request before it checks who sent it."""
    size = int(request.headers.get("content-length", 0))
    if size > MAX_REQUEST_BYTES or "transfer-encoding" in request.headers:
        return Response(status_code=413)
    return await go_on(request)
