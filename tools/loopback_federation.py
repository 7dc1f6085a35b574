"""Run a real Flower federation on 127.0.0.1: a SuperLink, and a SuperNode for each site.

    python tools/loopback_federation.py SITES OUT --rounds 5 --seed 0

TLS and node authentication are on, with fresh keys. Each site's assignments go to
OUT/<site>/assignments.csv, the coordinator's run folder to OUT/lightning_logs, and the output of
each process to OUT/<name>.log.
"""

import argparse
import contextlib
import datetime
import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from fedgraph import FedGraphError
from fedgraph.data.layout import Layout
from fedgraph.data.readers.discovery import find_sites
from fedgraph.run import config as configs
from fedgraph.run.build import build, resolve

HOST = "127.0.0.1"
APP = configs.SHIPPED / "flower"


def write_certificate(folder: Path) -> None:
    """A self-signed certificate for the loopback address, which the nodes take as their root."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fedgraph loopback")])
    day = datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + 7 * day
        )
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    (folder / "server.crt").write_bytes(certificate.public_bytes(Encoding.PEM))
    (folder / "server.key").write_bytes(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )


def write_node_key(path: Path) -> None:
    key = ec.generate_private_key(ec.SECP384R1())
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    Path(f"{path}.pub").write_bytes(
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    )


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def settings(values: dict) -> str:
    """Flower's form for run and node configs."""
    return " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items()
    )


class Loopback:
    """The processes of one federation. Leaving the `with` block stops all of them."""

    def __init__(self, output: Path) -> None:
        self.output, self.port = output.absolute(), free_port()
        self.processes: dict[str, subprocess.Popen] = {}

    def __enter__(self) -> "Loopback":
        self.output.mkdir(parents=True, exist_ok=True)
        self.work = Path(tempfile.mkdtemp(prefix="fedgraph-"))
        self.app = Path(shutil.copytree(APP, self.work / "app", copy_function=shutil.copyfile))
        write_certificate(self.work)
        (self.work / "coordinator").mkdir()
        (self.work / "coordinator/config.toml").write_text(
            '[superlink]\ndefault = "loopback"\n'
            f'[superlink.loopback]\naddress = "{HOST}:{self.port}"\n'
            f"root-certificates = {json.dumps(str(self.work / 'server.crt'))}\n"
        )
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.processes):
            self.stop(name)
        shutil.rmtree(self.work, ignore_errors=True)

    def start_link(self) -> None:
        link = self._start(
            "superlink",
            f"flower-superlink --host {HOST} --port {self.port} --database link.db "
            "--ssl-ca-certfile server.crt --ssl-certfile server.crt --ssl-keyfile server.key "
            "--enable-supernode-auth --disable-runtime-dependency-installation".split(),
        )
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection((HOST, self.port), 1):
                return
            if link.poll() is not None:
                break
            time.sleep(0.2)
        raise FedGraphError(f"The SuperLink did not start; see {self.output / 'superlink.log'}.")

    def register(self, site: str) -> None:
        write_node_key(self.work / f"{site}.key")
        if self._start("register", ["flwr", "supernode", "register", f"{site}.key.pub"]).wait():
            raise FedGraphError(f"Registering {site} failed; see {self.output / 'register.log'}.")

    def start_site(self, site: str, data: Path, **options: object) -> subprocess.Popen:
        own = {"name": site, "data": str(data.absolute()), "output": str(self.output / site)}
        command = f"flower-supernode --superlink {HOST}:{self.port} --root-certificates server.crt"
        flags = [
            "--host",
            HOST,
            "--port",
            str(free_port()),
            "--node-config",
            settings(own | options),
        ]
        key = ["--auth-supernode-private-key", f"{site}.key"]
        return self._start(f"node-{site}", [*command.split(), *flags, *key], home=f"node-{site}")

    def submit(self, config: dict, **run_config: object) -> subprocess.Popen:
        """Start a job. The process ends when the job does."""
        (self.app / "config.yaml").write_text(yaml.safe_dump(config))
        given = settings({"output": str(self.output)} | run_config)
        return self._start("job", ["flwr", "run", "app", "--stream", "--run-config", given])

    def family(self, name: str) -> list[psutil.Process]:
        """A process that this object started, and all of its descendants."""
        if self.processes[name].poll() is not None:
            return []
        root = psutil.Process(self.processes[name].pid)
        return [root, *root.children(recursive=True)]

    def stop(self, name: str) -> None:
        family = self.family(name)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.processes.pop(name).wait()
        psutil.wait_procs(family, timeout=2)

    def _start(self, name: str, command: list[str], home: str = "coordinator") -> subprocess.Popen:
        quiet = dict(re.findall(r"export (\w+)=(\S+)", (APP / "env.sh").read_text()))
        # Flower starts its helpers by name, so they must be on the path with no activated venv.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        own = {"PATH": path, "FLWR_HOME": str(self.work / home), "PYTHONUNBUFFERED": "1"}
        with (self.output / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command,
                cwd=self.work,
                env=os.environ | quiet | own,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self.processes[name]


def run(options: argparse.Namespace) -> None:
    config = configs.read_config(options.config)
    if options.secure:
        config = configs.merge(config, {"model": {"secure_aggregation": True}})
    layout: Layout = build(resolve(config))[1].layout
    sites = find_sites(options.sites, layout)
    if not sites:
        raise FedGraphError(f"{options.sites} is no folder of sites; `fedgraph split` makes one.")
    finished = set(options.output.glob("lightning_logs/*/summary.json"))
    with Loopback(options.output) as federation:
        federation.start_link()
        for site, data in sites.items():
            federation.register(site)
            federation.start_site(site, data)
        print(f"Running {len(sites)} sites; follow {options.output / 'job.log'}", flush=True)
        rounds = "" if options.rounds is None else options.rounds
        job = {"sites": ",".join(sites), "rounds": rounds, "seed": options.seed}
        federation.submit(config, **job, timeout=options.timeout).wait()
    summaries = set(options.output.glob("lightning_logs/*/summary.json")) - finished
    if not summaries:
        raise FedGraphError(
            f"The job failed; see {options.output / 'job.log'} and the nodes' logs."
        )
    summary = json.loads(summaries.pop().read_text())
    for warning in summary["warnings"]:
        print(f"Warning: {warning}")
    print(f"{summary['num_clusters']} clusters. Results are in {options.output}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sites", help="A folder with one graph for each site.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--rounds", type=int, help="The most rounds, if not the config's.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--config", default="default", help="A config file, or a shipped one's name."
    )
    parser.add_argument("--secure", action="store_true", help="Sum the uploads through SecAgg+.")
    parser.add_argument(
        "--timeout", type=int, default=300, help="Seconds to wait in each exchange."
    )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    try:
        run(parser.parse_args())
    except FedGraphError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
