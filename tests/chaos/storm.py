"""One bridge's run: traffic, faults and kills, then calm, in which all that is owed must arrive."""

import contextlib
import json
import os
import random
import shlex
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path

import msgspec

from tests.chaos.family import Family
from tests.chaos.judge import Verdict
from tests.chaos.ledger import Job, Kill, Ledger, Post, Run
from tests.chaos.traffic import Owner, Scripts, name_of, note_result, outcome
from tests.fakes.platform import PATIENCE, Fault
from tests.support.bridge_process import manifest_of
from tests.support.bridge_roll import NAMES, fake_of, features_of
from tests.support.gateway import TIELINE, eventually

ENROLLED = [name for name in NAMES if fake_of(name)]
_COMPANION = "mattermost"  # A tracker's notices and questions need a private chat.
_VICTIMS = [["core"], ["bridge"], ["agent"], ["core", "bridge", "agent"]]
_MOMENTS = {"any time": 4, "start-up": 1, "a message arrives": 2, "a send lands": 2, "a send is under way": 1}
_MESSAGES_PER_KILL = 4
_KILLS_PER_SESSION = 30  # Platforms ration new sessions.
_QUIET_SECONDS = 4  # Longer than any bridge's pause between edits.
_SETTINGS = "[limits]\nquestion_minutes = 0.1\nagent_turns_per_minute = 10000\n"


def weather_each(names, seed, kills, root, *, jobs, **options):
    """Yield each bridge's name and ledger as its run ends."""
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        runs = {pool.submit(weather, name, seed, kills, root / name, **options): name for name in names}
        for run in as_completed(runs):
            if error := run.exception():
                yield runs[run], Ledger(errors=["".join(traceback.format_exception(error))])
            else:
                yield runs[run], run.result()


def weather(name, seed, kills, root, env=None, patience=30):
    """Return the ledger, which is also left in `root` with the logs. `env` is for the gateway."""
    names = [name] if "private" in features_of(name) else [name, _COMPANION]
    with contextlib.ExitStack() as stack:
        platforms = {each: stack.enter_context(fake_of(each)()) for each in names}
        storm = Storm(platforms, seed, root, env or {})
        try:
            storm.warm_up()
            storm.rage(kills)
            storm.calm(patience)
        finally:
            storm.family.bury()
        ledger = storm.ledger_now()
    ledger.orphans = storm.family.orphans
    for log in (storm.family.log, *root.glob("home/**/*.log")):
        ledger.errors += [f"a traceback in {log}"] * ("Traceback" in log.read_text())
    (root / "ledger.json").write_bytes(msgspec.json.format(msgspec.json.encode(ledger)))
    return ledger


class Storm:
    def __init__(self, platforms, seed, root, env):
        self.platforms, self.seed, self.ledger = platforms, seed, Ledger()
        self.name, self.platform = next(iter(platforms.items()))
        self.features = features_of(self.name)
        self.speaks_http = any(self.platform.http.url in value for value in self.platform.env().values())
        self.home, self.agent_log = root / "home", root / "agent.log"
        for folder in ("home/personas/helper", "work", "user"):
            (root / folder).mkdir(parents=True)
        self.agent_log.touch()
        (self.home / "personas/helper/PERSONA.md").write_text("Help.\n")
        (self.home / "tieline.toml").write_text(_SETTINGS)
        basics = {"PATH": os.defpath, "HOME": str(root / "user"), "LANG": "C.UTF-8"}
        env = basics | {"TIELINE_HOME": str(self.home)} | env
        for platform in platforms.values():
            platform.retry_after = 1
            env |= platform.env()
        agent = [sys.executable, "-IS", Path(__file__).with_name("agent.py"), self.agent_log, TIELINE]
        self.family = Family(root, ["--agent", f"acp:{shlex.join(map(str, agent))}"], env)
        self.places = [self.platform.private_chat(self.platform.owner)] if "private" in self.features else []
        self.places += [self.platform.new_thread() for _ in range(4 - len(self.places))]
        limit = manifest_of(self.name)["max_message_len"]
        self.owner = Owner(self.ledger, list(platforms.values()), self.places, limit)
        self.over = threading.Event()

    def dice(self, role):
        return random.Random(f"{self.seed} {self.name} {role}")

    def warm_up(self):
        """A first start skips what was said before it. A first turn gives the address for the scripts."""
        dice = self.dice("warm-up")
        self.family.start()
        for name, platform in self.platforms.items():
            eventually(lambda name=name: f"{name}: running" in self.family.log.read_text())
            if platform is not self.platform:
                job = self.owner.write(dice, "think", platform.private_chat(platform.owner), platform)
                platform.wait_for_post(f"done {job.id} ")
        self.owner.said.clear()
        job = self.owner.write(dice, "publish", self.places[0])
        self.platform.wait_for_post(f"done {job.id} ")
        address = json.loads(next(line for line in self.agent_lines() if "stdout" in line)["stdout"])["to"]
        self.scripts = Scripts(self.ledger, self.family, address, job.place)
        self.family.stop()
        (self.home / "tieline.toml").write_text(f'{_SETTINGS}[rooms]\nlog = "{address}"\n')
        self.family.start()

    def rage(self, kills):
        """Traffic is dealt out by the kill, so that a slow machine gets the same run as a fast one."""
        shares = {
            self.write_and_disturb: _MESSAGES_PER_KILL,
            self.scripts.send: 0.5,
            self.scripts.ask: 0.25,
        }
        dice = self.dice("kills")
        with ThreadPoolExecutor(len(shares) + 1) as pool:
            work = [pool.submit(self.deal, step, share) for step, share in shares.items()]
            work.append(pool.submit(self.attend))
            try:
                while len(self.ledger.kills) < kills:
                    self.strike(dice)
            except BaseException:
                self.family.kill(["core"], self.name)
                self.scripts.abandoned.set()
                raise
            finally:
                self.over.set()
            give_up = threading.Timer(PATIENCE, self.scripts.abandoned.set)
            give_up.daemon = True
            give_up.start()
            for each in work:
                each.result()

    def deal(self, step, share):
        dice, done = self.dice(step.__name__), 0
        while not self.over.wait(dice.expovariate(share)):
            if done < share * (len(self.ledger.kills) + 1):
                step(dice)
                done += 1

    def attend(self):
        while not self.over.wait(0.1):
            self.owner.answer_questions()

    def write_and_disturb(self, dice):
        self.owner.write(dice)
        faults = [fault for fault in Fault if fault is not Fault.RATE_LIMIT or "rate_limits" in self.features]
        trouble, fault, age = dice.random(), dice.choice(faults), dice.randint(1, 8)
        if trouble < 0.12:
            self.platform.fail_sends(fault)
        elif trouble < 0.22 and "redelivery" in self.features:
            self.platform.redeliver(self.owner.said[-age:][0])
        elif trouble > 0.98:
            self.platform.hang_up()
        elif trouble > 0.88 and self.speaks_http:
            self.platform.fail_requests(fault)
        else:
            return
        self.ledger.faults += 1

    def strike(self, dice):
        roles, moment = dice.choice(_VICTIMS), dice.choices(list(_MOMENTS), _MOMENTS.values())[0]
        delay, downtime = dice.random(), dice.uniform(0, 0.3)
        once, struck = threading.Lock(), threading.Event()

        def kill():
            if not once.acquire(blocking=False):
                return False
            if self.family.has_ended():
                self.ledger.errors.append("the gateway ended by itself")
            elif victims := self.family.kill(roles, self.name):
                self.ledger.kills.append(Kill(time.monotonic(), victims, moment))
            struck.set()
            return True

        def on_send():
            if kill() and moment == "a send is under way":
                self.platform.changed.wait_for(lambda: False, delay * 0.4)  # It lands after its sender died.

        if moment != "start-up":
            self.let_it_recover(dice)
        if moment == "a message arrives":
            self.owner.write(dice)
            time.sleep(delay * 0.03)
        elif moment.startswith("a send"):
            self.platform.on_send = on_send
            self.owner.write(dice, "think")
            struck.wait(3)
        else:
            time.sleep(delay * (0.6 if moment == "start-up" else 1.5))
        kill()
        struck.wait()
        if len(self.ledger.kills) % _KILLS_PER_SESSION == _KILLS_PER_SESSION - 1:
            self.platform.forget_sessions()
        if self.family.has_ended():
            time.sleep(downtime)
            self.family.start()
        self.family.sweep()

    def let_it_recover(self, dice):
        """Until a new message is answered. Or the kills would come so fast that little else happened."""
        platform, known = self.platform, len(self.platform.ledger)
        answer = f"done {self.owner.write(dice, 'think').id} "
        with platform.changed:
            platform.changed.wait_for(lambda: any(answer in post.text for post in platform.ledger[known:]), 8)

    def calm(self, patience):
        """Wait until nothing is owed and the platform is quiet, or nothing has come for `patience`."""
        self.platform.heal()
        seen, since = None, time.monotonic()
        while True:
            self.owner.answer_questions()
            self.family.sweep()
            ledger = self.ledger_now()
            if (ledger.posts, ledger.runs) != seen:
                seen, since = (ledger.posts, ledger.runs), time.monotonic()
            elif (quiet := time.monotonic() - since) > _QUIET_SECONDS:
                resolved = len(self.ledger.resolved)
                self.scripts.resolve_parked(ledger.posts)
                if len(self.ledger.resolved) > resolved:
                    since = time.monotonic()
                elif quiet > patience or not Verdict(ledger).found["lost"]:
                    return
                time.sleep(1)
            time.sleep(0.3)

    def agent_lines(self):
        return [json.loads(line) for line in self.agent_log.read_text().split("\n")[:-1]]

    def ledger_now(self):
        """What the owner and the scripts noted, with what the platforms and the agent have."""
        ledger = msgspec.structs.replace(
            self.ledger, posts=[], follow_ups=[], errors=list(self.ledger.errors)
        )
        for name, platform in self.platforms.items():
            provable = bool(features_of(name) & {"key", "find"})
            for post in platform.posts:
                place, first = name_of(platform, post.place), [*post.earlier, post.text][0]
                facts = {"deleted": post.deleted, "silent": post.silent, "provable": provable}
                ledger.posts.append(Post(place=place, first=first, text=post.text, **facts))
        runs, calls = {}, {}
        for line in self.agent_lines():
            job, at = line.get("job"), line["at"]
            match line["event"]:
                case "start":
                    runs[line["run"]] = Run(job=job, at=at, agent=line["agent"], core=line["core"])
                case "tool":
                    runs[line["run"]].tool = line["stage"]
                case "end":
                    runs[line["run"]].ended = True
                case "follow-up":
                    ledger.follow_ups.append(job)
                case "call":
                    calls[job] = Job(id=job, verb=line["verb"], by_agent=True, accepted=False)
                    if line["verb"] == "ask":
                        deaths = (k.at for k in ledger.kills if k.at > at and k.victims != ["bridge"])
                        calls[job].asker_left = next(deaths, None)
                case "called":
                    note_result(calls[job], outcome(line["stdout"], line["stderr"], ledger.errors), at)
        ledger.runs, ledger.jobs = list(runs.values()), [*ledger.jobs, *calls.values()]
        return ledger
