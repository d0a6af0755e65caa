"""Between homes: the round trip of `ask`, and messages a second.

It unpacks Debian's nats-server under .cache/, which needs root the first time. The agent answers at once.
"""

import asyncio
import contextlib
import logging
import os
import tempfile
import time
from pathlib import Path
from statistics import mean

from tests.bench import figures
from tests.real.fleet import LIMITS, Cluster, Member
from tests.support.projects import table

WARM_UP, ASKS, MESSAGES = 20, 300, 1500
IDLE_HOMES, IDLE_SECONDS, AT_ONCE = 1000, 10, 20


def measure(near, far, address):
    def ask():
        assert near.call("ask", address=address, text="ping")().text == "pong"

    seconds = [figures.seconds(ask) for _ in range(WARM_UP + ASKS)][WARM_UP:]
    trips = [figures.duration(figures.percentile(seconds, share)) for share in (50, 99)]

    began = time.perf_counter()
    for number in range(MESSAGES):
        assert near.call("send", address=address, text=f"ping {number}")().ok
    turns = "SELECT count(*) FROM inbox WHERE state='done'"
    while far.query(turns) != [(WARM_UP + ASKS + MESSAGES,)]:
        time.sleep(0.1)
    return [*trips, f"{MESSAGES / (time.perf_counter() - began):.0f}"]


def run(root, cluster, way):
    # A home prints its log as it closes.
    with contextlib.redirect_stdout(None), contextlib.ExitStack() as stack:
        near = stack.enter_context(Member(root / way, cluster, "near", ["far"]))
        far = stack.enter_context(Member(root / way, cluster, "far", ["near"]))
        if way == "nats":
            return measure(near.join(), far.join(), "@far/main")
        for home, other in ((near, far), (far, near)):
            del home.env["NATS_URL"]
            home.write(
                "tieline.toml", LIMITS + table(other.name, other.home, personas="main", authority="agent")
            )
            home.start()
        return measure(near, far, "@far/main") if way == "path" else measure(near, near, "@main")


def usage(cluster):
    """The nodes' mean resident megabytes and CPU seconds."""
    stats = [Path(f"/proc/{node.pid}/stat").read_text().split() for node in cluster.nodes.values()]
    megabytes = mean(int(each[23]) for each in stats) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return megabytes, mean(int(each[13]) + int(each[14]) for each in stats) / os.sysconf("SC_CLK_TCK")


async def add_idle_homes(cluster):
    """What a home leaves on the servers is its consumer."""
    admin = await cluster.log_in("_admin", cluster.admin_password)

    async def add(numbers):
        for name in (f"idle-{number}" for number in numbers):
            own = {"filter_subject": f"tieline.mail.{name}.*", "deliver_subject": f"_INBOX.{name}.mail"}
            await admin.jetstream(timeout=60).add_consumer("TIELINE", name=name, durable_name=name, **own)

    # Each waits for an election.
    await asyncio.gather(*(add(range(first, IDLE_HOMES, AT_ONCE)) for first in range(AT_ONCE)))
    await admin.close()


def idle_cost(cluster):
    before, _ = usage(cluster)
    asyncio.run(add_idle_homes(cluster))
    _, began = usage(cluster)
    time.sleep(IDLE_SECONDS)
    megabytes, ended = usage(cluster)
    share = (ended - began) / IDLE_SECONDS
    return (
        f"{IDLE_HOMES} idle consumers: {megabytes - before:.0f} MB more and {share:.0%} of a core, per node"
    )


def main():
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # nats-py makes it warn as TLS ends.
    labels = {"home": "Within one home", "path": "Two homes, by path", "nats": "Two homes, by NATS"}
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder, "nats-cluster"), ["near", "far"]) as cluster,
    ):
        rows = ([label, *run(Path(folder), cluster, way)] for way, label in labels.items())
        figures.table(["Way", "`ask`, median", "99th percentile", "Turns a second"], rows)
        print(f"\n{idle_cost(cluster)}")


if __name__ == "__main__":
    main()
