"""Real Gitea on loopback, with three accounts."""

import contextlib
import os
import re
import socket
import subprocess

import httpx

from tests.real.cache import conda_bin
from tests.support.gateway import eventually

BOT_SCOPES = "write:issue,write:notification,read:repository,read:user"  # As the guide says.
SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = https://forge.invalid/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 3
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Account:
    def __init__(self, url, token):
        self.token = token
        self._client = httpx.Client(
            base_url=f"{url}/api/v1", headers={"Authorization": f"token {token}"}, timeout=60, trust_env=False
        )
        self.close = self._client.close
        self.id = str(self.get("/user")["id"])

    def call(self, method, path, **body):
        response = self._client.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, /, **body):
        return self.call("POST", path, **body)


class Gitea(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        programs = conda_bin("gitea=1.25.5")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        (folder / "app.ini").write_text(SETTINGS.format(port=self._port))
        self._command = [programs / "gitea", "--work-path", folder, "--config", folder / "app.ini"]
        self._env = {"HOME": str(folder), "PATH": f"{programs}:{os.defpath}"}

    def start(self):
        self._run("migrate")
        for name in ("olive", "sam", "tie-bot"):
            arguments = ["--username", name, "--email", f"{name}@example.test", "--random-password"]
            self._run("admin", "user", "create", *arguments, "--must-change-password=false")
        server = self.enter_context(subprocess.Popen([*self._command, "web"], env=self._env))
        self.callback(server.kill)
        eventually(lambda: server.poll() is not None or self._is_listening())
        assert server.poll() is None
        self.owner, self.stranger = self.account("olive", "all"), self.account("sam", "all")
        self.bot = self.account("tie-bot", BOT_SCOPES)
        return self

    def account(self, name, scopes):
        arguments = ["--username", name, "--scopes", scopes, "--token-name", os.urandom(4).hex()]
        token = re.search("[0-9a-f]{40}", self._run("admin", "user", "generate-access-token", *arguments))[0]
        return self.enter_context(contextlib.closing(Account(self.url, token)))

    def env(self):
        return {
            "FORGEJO_URL": self.url,
            "FORGEJO_TOKEN": self.bot.token,
            "FORGEJO_OWNER_ID": self.owner.id,
            "FORGEJO_NOTIFY_ORGS": "olive",
            "FORGEJO_POLL_SECONDS": "0.2",
        }

    def _run(self, *arguments):
        return subprocess.check_output([*self._command, *arguments], env=self._env, text=True)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
