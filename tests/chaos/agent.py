"""An ACP agent that does what each prompt's `job ID KIND NUMBER` says, and logs it: agent.py LOG TIELINE"""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time

LOG, TIELINE = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT), sys.argv[2]
CORE = os.getppid()
JOB = re.compile(r"(answered `|failed on `)?job (j\w+) (\w+) ([\d.]+)")
OPTIONS = [
    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
    {"optionId": "no", "name": "Reject", "kind": "reject_once"},
]
numbers, writing, replies, tokens = itertools.count(1), threading.Lock(), {}, {}


def send(*messages):
    with writing:
        sys.stdout.write("".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages))
        sys.stdout.flush()


def request(method, **params):
    reply = replies[number := next(numbers)] = queue.SimpleQueue()
    send({"id": number, "method": method, "params": params})
    return reply.get()


class Turn:
    def __init__(self, number, session, prompt):
        self.number, self.session, self.prompt = number, session, prompt
        self.name = f"{os.getpid()}.{next(numbers)}"

    def log(self, event, **facts):
        line = {"event": event, "run": self.name, "at": time.monotonic(), **facts}
        os.write(LOG, json.dumps(line).encode() + b"\n")

    def update(self, kind, **fields):
        params = {"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        return {"method": "session/update", "params": params}

    def play(self):
        chunk = self.update("agent_message_chunk", content={"type": "text", "text": self.answer()})
        send(chunk, {"id": self.number, "result": {"stopReason": "end_turn"}})

    def answer(self):
        if not (found := JOB.search(self.prompt.partition("Quoted text")[0])):
            return "Noted."
        is_follow_up, job, kind, number = found.groups()
        if is_follow_up:
            self.log("follow-up", job=job)
            return "Noted."
        self.log("start", job=job, agent=os.getpid(), core=CORE)
        if kind == "think":
            time.sleep(float(number))
        elif kind != "long":
            self.use_tool(job, "tool" if "You were cut off" in self.prompt else kind, float(number))
        self.log("end")
        if kind == "long":
            filler = "word " * (int(number) // 5)
            return "\n\n".join(f"done {job} part {part} {filler}" for part in (1, 2, 3))
        return f"done {job} part 1"

    def use_tool(self, job, kind, seconds):
        call = {"toolCallId": self.name, "title": "work", "rawInput": {"command": "work"}}
        send(self.update("tool_call", **call))
        self.log("tool", stage="written")
        for _ in range(2):  # The first reply may leave in the step that read the report.
            request("_chaos/ping")
        self.log("tool", stage="heard")
        if kind == "approve":
            request("session/request_permission", sessionId=self.session, toolCall=call, options=OPTIONS)
        elif kind == "tool":
            # It would outlive a kill by minutes, unless the gateway saw to it.
            with subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL, stdout=sys.stderr) as child:
                time.sleep(seconds)
                child.kill()
        else:
            self.call(kind, f"{job}v", seconds)
        send(self.update("tool_call_update", toolCallId=self.name, status="completed"))

    def call(self, verb, job, seconds):
        task, text = f"job {job} think {seconds}", f"done {job} part 1"
        words = {
            "publish": ["send", "here", text, "--id", job, "--timeout", "2"],
            "post": ["send", "#log", text, "--id", job],
            "delegate": ["send", "@helper", task, "--id", job],
            "ask": ["ask", "@helper", task],
        }[verb]
        self.log("call", job=job, verb=verb)
        for _ in range(2 if "--id" in words else 1):  # An id makes it safe to repeat.
            done = subprocess.run(
                [TIELINE, *words, "--json"],
                env=os.environ | tokens[self.session],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            self.log("called", job=job, stdout=done.stdout, stderr=done.stderr)


def respond(method, params):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
    if method not in ("session/new", "session/load"):
        return {}
    session = params.get("sessionId") or f"{os.getpid()}.{next(numbers)}"
    tokens[session] = {each["name"]: each["value"] for each in params["mcpServers"][0]["env"]}
    return {"sessionId": session}


for message in map(json.loads, sys.stdin):
    method, params = message.get("method"), message.get("params")
    if method is None:
        replies.pop(message["id"]).put(message)
    elif method == "session/prompt":
        prompt = "\n".join(block.get("text", "") for block in params["prompt"])
        threading.Thread(target=Turn(message["id"], params["sessionId"], prompt).play, daemon=True).start()
    elif "id" in message:
        send({"id": message["id"], "result": respond(method, params)})
os._exit(0)
