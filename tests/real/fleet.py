"""Debian's nats-server, as a cluster on loopback with the shipped configuration, and homes that join it."""

import contextlib
import json
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import nats
import trustme

from tests.real.install import apt_unpack
from tests.support.bridge_process import BRIDGES
from tests.support.gateway import Gateway
from tests.support.projects import table

CLERK = Path(__file__).with_name("clerk.py")
LIMITS = "approvals = 'auto'\nlimits.agent_turns_per_minute = 1000000\n"


class Cluster:
    def __init__(self, root, homes, size=3):
        self.root, self.program = root, apt_unpack("nats-server") / "usr/sbin/nats-server"
        root.mkdir()
        settings = (BRIDGES / "nats/server.conf").read_text()
        alone = re.sub(r"(?ms)^cluster \{.*?^\}", "", settings)
        (root / "server.conf").write_text(settings if size > 1 else alone)
        self.ca, authority = root / "ca.pem", trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        for number in range(size):
            (folder := root / f"n{number}").mkdir()
            certificate = authority.issue_cert("127.0.0.1")
            certificate.cert_chain_pems[0].write_to_path(folder / "node.pem")
            certificate.private_key_pem.write_to_path(folder / "node-key.pem")
            shutil.copy(self.ca, folder)
        self._servers = {}
        self._logins = {home: self.admin("add", home).stdout.split() for home in homes}
        # Last, so that the ports are free for as short a time as possible.
        with contextlib.ExitStack() as stack:
            probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2 * size)]
            ports = [probe.getsockname()[1] for probe in probes]
        self.ports, self._route_ports = ports[:size], ports[size:]
        self.urls = [f"tls://127.0.0.1:{port}" for port in self.ports]
        self._servers = {"NATS_URL": ",".join(self.urls), "NATS_CA_FILE": str(self.ca)}
        self.nodes = {}

    def __enter__(self):
        try:
            for number in range(len(self.ports)):
                self.start(number)
            deadline = time.monotonic() + 90  # It fails until the nodes have elected a leader.
            while (result := self.admin("stream", f"--replicas={len(self.ports)}")).returncode:
                exits = [node.poll() for node in self.nodes.values()]
                assert time.monotonic() < deadline and not any(exits), (result.stderr, exits, self.root)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for number in list(self.nodes):
            self.kill(number)

    def start(self, number):
        env = {
            "NODE_NAME": f"n{number}",
            "NODE_LISTEN": f'"127.0.0.1:{self.ports[number]}"',
            "NODE_CLUSTER": f'"127.0.0.1:{self._route_ports[number]}"',
            "NODE_ROUTES": json.dumps([f"nats://127.0.0.1:{port}" for port in self._route_ports]),
        }
        command = [self.program, "--config", self.root / "server.conf", "--log", "server.log"]
        self.nodes[number] = subprocess.Popen(command, cwd=self.root / f"n{number}", env=env)

    def kill(self, number):
        node = self.nodes.pop(number)
        node.kill()
        node.wait()

    def env(self, home):
        login = dict(line.split("=") for line in self._logins[home])
        return login | self._servers

    async def log_in(self, user, password, **options):
        trust = ssl.create_default_context(cafile=self.ca)
        options |= {"user": user, "password": password, "inbox_prefix": f"_INBOX.{user}"}
        return await nats.connect(self.urls, tls=trust, **options)

    @property
    def admin_password(self):
        return json.loads((self.root / "homes.conf").read_text())["authorization"]["users"][0]["password"]

    def admin(self, *arguments):
        command = [sys.executable, BRIDGES / "nats/admin.py", *arguments]
        return subprocess.run(command, cwd=self.root, env=self._servers, capture_output=True, text=True)


class Member(Gateway):
    """A home whose agent is clerk.py, and which grants each of `others` an agent's authority over `main`."""

    def __init__(self, root, cluster, name, others):
        super().__init__(root / name)
        self.name, self.journal = name, root / name / "journal"
        self.env |= cluster.env(name)
        self.arguments = ["--agent", f"acp:{shlex.join([sys.executable, str(CLERK), str(self.journal)])}"]
        tables = (table(other, f"nats:{other}", personas="main", authority="agent") for other in others)
        self.write("tieline.toml", LIMITS + "".join(tables))

    def join(self):
        return self.start("nats")

    def done(self):
        return self.journal.read_text().split() if self.journal.exists() else []
