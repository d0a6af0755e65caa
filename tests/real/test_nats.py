"""The NATS bridge against a real three-node cluster, with TLS and the shipped permissions."""

import asyncio
import contextlib
import json
import os
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from a2a.types import a2a_pb2 as a2a

from tests.bridges import test_a2a as calls
from tests.real.fleet import Cluster, Member
from tests.support.bridge_process import BridgeProcess
from tests.support.desk import Desk
from tests.support.gateway import Gateway, eventually
from tests.support.projects import table
from tests.support.puppets import PATIENCE
from tieline.home import Home
from tieline.settings import read_env_file

HOMES = ["laptop", "build", "gpu"]
MESSAGES = 10_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    names = [*HOMES, "boss", "victim", "intern", "spare", "near", "far", "desk", "lab", "newcomer"]
    with Cluster(tmp_path_factory.mktemp("nats") / "cluster", names) as cluster:
        yield cluster


def test_wrong_credentials_are_refused(cluster, tmp_path):
    for name, change in enumerate([{"NATS_PASSWORD": "wrong-password"}, {"NATS_HOME": "boss"}]):
        with BridgeProcess.bundled("nats", tmp_path / str(name), cluster.env("intern") | change) as bridge:
            assert "refused NATS_HOME and NATS_PASSWORD" in bridge.event("health", state="failed")["detail"]
            assert not bridge.events("ready")


def test_setup_asks_for_a_login_and_saves_it_once_it_works(cluster, gateway):
    gateway.write("tieline.toml", 'agent = "shell"\n')
    login = cluster.env("newcomer")
    with contextlib.closing(Desk(gateway)) as desk:
        window = desk.open("setup", "nats")
        for name in ("NATS_URL", "NATS_HOME", "NATS_PASSWORD"):
            window.answer(name, login[name])
        window.answer("Change any", "y")
        window.answer("NATS_CA_FILE", login["NATS_CA_FILE"])
        assert window.exit_status() == 0, window.text
    assert read_env_file(Home(gateway.home)) == login
    assert login["NATS_PASSWORD"].encode() not in window.raw


def test_a_dead_node_is_passed_over(cluster, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"tls://127.0.0.1:{closed.getsockname()[1]}"
        env = cluster.env("spare") | {"NATS_URL": ",".join([dead] * 20 + cluster.urls[:1])}
        with BridgeProcess.bundled("nats", tmp_path, env) as bridge:
            bridge.event("ready")


def test_no_password_goes_to_a_server_that_is_not_verified(cluster, tmp_path):
    env = cluster.env("intern")
    with BridgeProcess.bundled("nats", tmp_path / "a", env | {"NATS_CA_FILE": ""}) as bridge:
        assert "NATS_CA_FILE" in bridge.event("health", state="reconnecting")["detail"]
    with socket.create_server(("127.0.0.1", 0)) as plain:
        url = f"tls://127.0.0.1:{plain.getsockname()[1]}"
        bridge = BridgeProcess.bundled("nats", tmp_path / "b", env | {"NATS_URL": url})
        with bridge, plain.accept()[0] as connection:
            connection.sendall(b'INFO {"auth_required": true}\r\n')
            assert "no TLS" in bridge.event("health", state="reconnecting")["detail"]
            bridge.kill()
            assert connection.recv(4096) == b""


def test_plain_text_off_loopback_and_a_server_with_no_passwords_are_refused(cluster, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as plain:
        port, env = plain.getsockname()[1], cluster.env("intern")
        # It does not count as loopback, yet it could lead nowhere else.
        with BridgeProcess.bundled("nats", tmp_path, env | {"NATS_URL": f"nats://0.0.0.0:{port}"}) as bridge:
            assert "must use tls://" in bridge.event("health", state="failed")["detail"]
        bridge = BridgeProcess.bundled("nats", tmp_path, env | {"NATS_URL": f"nats://127.0.0.1:{port}"})
        with bridge, plain.accept()[0] as connection, connection.makefile("rb") as lines:
            connection.sendall(b"INFO {}\r\n")
            assert b"PING\r\n" in lines
            connection.sendall(b"PONG\r\n")
            assert "asks for no password" in bridge.event("health", state="failed")["detail"]


def test_a_single_server_serves_too(tmp_path):
    with Cluster(tmp_path / "one", ["a", "b"], size=1) as server:
        assert server.admin("stream").stderr == "This is a single server. Add `--replicas 1`.\n"
        with Member(tmp_path, server, "a", ["b"]) as a, Member(tmp_path, server, "b", ["a"]) as b:
            b.join()
            assert a.join().run("ask", "@b/main", "ping").stdout == "pong\n"


async def test_a_forged_sender_is_refused(cluster, tmp_path):
    violations = asyncio.Queue()
    intern = await cluster.log_in("intern", cluster.env("intern")["NATS_PASSWORD"], error_cb=violations.put)

    def letter(job):
        fields = {"kind": "task", "id": job, "to": "main", "text": job, "sender": "boss", "from": "boss"}
        return json.dumps(fields).encode()

    with Member(tmp_path, cluster, "victim", ["boss"]) as victim:
        victim.join()
        for attempt in (
            intern.publish("tieline.mail.victim.boss", letter("job-subject")),
            intern.publish("tieline.live.victim.boss", letter("job-live")),
            intern.publish("_INBOX.victim.mail", letter("job-inbox")),
            intern.publish("$JS.API.CONSUMER.CREATE.TIELINE.intern.tieline.mail.victim.*", b"{}"),
            intern.subscribe("_INBOX.victim.mail"),
        ):
            await attempt
            assert "permissions violation" in str(await asyncio.wait_for(violations.get(), PATIENCE))

        # Its own consumer may deliver anywhere, but what arrives keeps the subject that it was sent on.
        stream = intern.jetstream()
        await stream.publish("tieline.mail.intern.intern", letter("job-consumer"))
        own = {"name": "intern", "durable_name": "intern", "filter_subject": "tieline.mail.intern.*"}
        await stream.add_consumer("TIELINE", deliver_subject="_INBOX.victim.mail", **own)
        async with asyncio.timeout(PATIENCE):
            admin = await cluster.log_in("_admin", cluster.admin_password)
            while not (await admin.jetstream().consumer_info("TIELINE", "intern")).delivered.consumer_seq:
                await asyncio.sleep(0.05)
        await stream.publish("tieline.mail.victim.intern", letter("job-payload"), headers={"Sender": "boss"})
        victim.wait_for_log("ignored 'intern'")

        boss = await cluster.log_in("boss", cluster.env("boss")["NATS_PASSWORD"])
        await boss.jetstream().publish("tieline.mail.victim.boss", letter("job-true"))
        assert eventually(victim.done) == ["job-true"]
        assert victim.query("SELECT count(*) FROM inbox") == [(1,)]
    for client in (intern, boss, admin):
        await client.close()


def test_a_bound_chat_presence_and_a_home_that_was_offline(cluster, tmp_path):
    with Gateway(tmp_path / "near") as near, Gateway(tmp_path / "far") as far:
        near.env |= cluster.env("near")
        far.env |= cluster.env("far")
        chat = near.add_channel(buttons=True, can_edit=True)
        near.write("tieline.toml", 'channels.chat.persona = "@far/main"\n' + table("far", "nats:far"))
        far.write("tieline.toml", table("near", "nats:near", personas="main", authority="owner"))
        near.start().wait_for_log("nats: running")
        assert near.call("projects", timeout=0.5)().data[0]["state"] == "offline"
        chat.say("hold on")
        near.wait_until_delivered()
        near.kill()  # From here on only the server has it.

        far.start()
        turn = far.agent.held()
        near.start()
        turn.tool("pytest -q")
        chat.wait_for(lambda: any("Running: pytest -q" in op.get("text", "") for op in chat.heard))
        verdict = turn.request_permission()
        chat.click(chat.expect("rm -rf build"), "Allow")
        assert verdict() == "allow"
        chat.ask("/stop", "Stopped")
        chat.say("hold again")
        turn = far.agent.held()
        (far.work / "plot.png").write_bytes(largest := os.urandom(2_900_000))
        assert far.call("send", turn, address="here", file="plot.png")().ok
        assert Path(chat.expect("plot.png")["path"]).read_bytes() == largest
        chat.emit("reaction", chat="42", sender=chat.OWNER, emoji="🛑")
        chat.expect("Stopped")
        [listed] = near.call("projects", timeout=PATIENCE)().data
        assert (listed["state"], listed["reach"]) == ("online", ["@far/main"])
        assert far.agent.prompts == ["hold on", "hold again"]


async def test_the_official_a2a_client_completes_a_task_that_runs_in_another_home(cluster, tmp_path):
    with Gateway(tmp_path / "desk") as desk, Gateway(tmp_path / "lab") as lab:
        desk.env |= cluster.env("desk") | calls.settings()
        lab.env |= cluster.env("lab")
        desk.write("tieline.toml", 'channels.a2a.persona = "@lab/main"\n' + table("lab", "nats:lab"))
        lab.write("tieline.toml", table("desk", "nats:desk", personas="main", authority="owner"))
        lab.start().wait_for_log("nats: running")
        desk.start("a2a")
        async with await calls.client_of(desk, "boss") as boss:
            task = await calls.send(boss, "hold on", wait=False)
            verdict = (turn := lab.agent.held()).request_permission()
            task = await calls.settled(boss, task)
            assert "rm -rf build" in task.status.message.parts[0].text
            lab.wait_until_delivered()  # A typed reply counts only from then on.
            task = await calls.send(boss, "1", task_id=task.id, wait=False)
            assert verdict() == "allow"
            turn.end("Removed.")
            assert calls.answer_of(await calls.settled(boss, task)) == "Removed."

            task = await calls.send(boss, "hold on", wait=False)
            lab.agent.held()
            task = await boss.cancel_task(a2a.CancelTaskRequest(id=task.id))
            assert task.status.state == a2a.TASK_STATE_CANCELED


@pytest.mark.timeout(900)
def test_a_node_and_a_home_are_killed_under_ten_thousand_messages(cluster, tmp_path):
    """Each home sends to the other two. Each message is a whole turn, whose answer goes back."""
    routes = [(sender, receiver) for sender in HOMES for receiver in HOMES if sender != receiver]
    jobs = {f"job-{number}": routes[number % len(routes)] for number in range(MESSAGES)}
    given_up = threading.Event()
    with contextlib.ExitStack() as stack:
        homes = {
            name: stack.enter_context(Member(tmp_path, cluster, name, set(HOMES) - {name})).join()
            for name in HOMES
        }
        senders = stack.enter_context(ThreadPoolExecutor(len(routes)))
        stack.callback(given_up.set)

        def send_all(route):
            sender, receiver = route
            for job in (job for job in jobs if jobs[job] == route):
                while not given_up.is_set() and not send(homes[sender], f"@{receiver}/main", job):
                    given_up.wait(0.1)

        def wait_until_done(count):
            while sum(len(home.done()) for home in homes.values()) < count:
                before = [len(home.done()) for home in homes.values()]
                eventually(lambda: [len(home.done()) for home in homes.values()] != before, 90)  # noqa: B023
                given_up.wait(0.2)

        sending = [senders.submit(send_all, route) for route in routes]
        wait_until_done(MESSAGES // 10)
        cluster.kill(leader := asyncio.run(stream_leader(cluster)))
        wait_until_done(MESSAGES // 5)
        homes["gpu"].kill()
        homes["gpu"].join()
        wait_until_done(MESSAGES // 2)
        cluster.start(leader)
        wait_until_done(MESSAGES - 2)
        for each in sending:
            each.result()
        answers = "SELECT count(*) FROM facts WHERE topic='projects: received'"
        eventually(lambda: sum(home.query(answers)[0][0] for home in homes.values()) == 2 * MESSAGES, 120)

        done = Counter(job for home in homes.values() for job in home.done())
        assert max(done.values()) == 1
        cut = []
        for name, home in homes.items():
            rows = home.query("SELECT json_extract(CAST(request AS TEXT), '$.text'), state FROM inbox")
            for sender in set(HOMES) - {name}:
                in_order = [job for job in jobs if jobs[job] == (sender, name)]
                assert [job for job, _ in rows if jobs[job][0] == sender] == in_order
            assert {job for job, state in rows if state == "done"} <= set(home.done())
            cut += [(name, job) for job, state in rows if state != "done"]
            assert "Traceback" not in home.output
        # The kill may cut one turn for each of gpu's two senders. Those are reported, and not run again.
        assert len(cut) <= 2
        for name, job in cut:
            assert name == "gpu"
            assert f"failed on `{job}`" in homes[jobs[job][0]].output
        print(f"{len(done)} done once, {len(cut)} cut by the kill and reported")


def send(home, address, job):
    """With an id, it is safe to repeat when the gateway died before it responded."""
    try:
        return home.call("send", address=address, text=job, id=job)().ok
    except OSError, ValueError:
        return False


async def stream_leader(cluster):
    admin = await cluster.log_in("_admin", cluster.admin_password)
    info = await admin.jetstream().stream_info("TIELINE")
    await admin.close()
    assert (info.config.num_replicas, info.config.max_age) == (3, 7 * 24 * 3600)
    return int(info.cluster.leader.removeprefix("n"))
