"""A scripted `e rpc`, written from its documentation of protocol 2. See `stage`."""

import json
import os
import sys
from pathlib import Path

import stage
from stage import STAGE, quirk, send

MODELS = [{"model": "fake/small", "image_input": False}, {"model": "fake/large", "image_input": True}]
PARAMS = {
    "hello": {"ask"},
    "models.list": set(),
    "session.create": {"cwd", "model", "effort", "tools", "tool_mode", "save", "resume", "name"},
    "session.list": {"cwd", "all"},
    "session.prompt": {"session", "prompt", "images"},
    "session.steer": {"session", "text"},
    "session.interrupt": {"session"},
    "session.compact": {"session", "focus"},
    "session.set": {"session", "model", "effort"},
    "ask.reply": {"ask", "result"},
    "shutdown": set(),
}
TRUSTED = STAGE / "trusted"
sessions = {}


class Session(stage.Actor):
    model = "fake/small"
    running = saved = False

    def say(self, text):
        send(type="text", session="s", delta=text)

    def tool(self, command):
        send(type="tool_batch", session="s", calls=[{"id": 1, "name": "bash", "target": command}])
        send(type="tool_start", session="s", id=1)
        send(type="tool_end", session="s", id=1, outcome="completed")

    def dialog(self, method, params):
        return stage.request(
            lambda number: {"type": "ask", "ask": number, "method": method, "params": params}
        )

    def report(self, method, params):
        self.say(json.dumps(self.dialog(method, params)))

    def choose(self, title, options):
        self.say(self.dialog("ui.select", {"title": title, "options": options}).get("value", "nothing"))

    def turn(self, number, prompt):
        result = {"usage": {"input_tokens": 5, "prompt_tokens": 7, "output_tokens": 3}, "cost_usd": 0.25}
        try:
            self.play(prompt)
        except stage.Failure as failure:
            result["error"] = str(failure)
        if self.saved:
            self.history.touch()
        self.running = False
        path = str(self.history) if self.saved else None
        send(id=number, result={**result, "aborted": self.stopped.is_set(), "path": path})


def answer(number, method, params):
    if method not in PARAMS or not params.keys() <= PARAMS[method]:
        raise stage.Failure(f"bad request: {method}")
    session = sessions.get(params.get("session"))
    match method:
        case "hello":
            return {"protocol": quirk("version", 2), "ask": params.get("ask", False)}
        case "models.list":
            return {"default": "fake/small", "models": MODELS}
        case "session.create":
            if quirk("untrusted") and not (TRUSTED.exists() and TRUSTED.read_text() == params["cwd"]):
                raise stage.Failure("this directory is not trusted")
            session = sessions["s"] = Session(
                Path(params["resume"]) if "resume" in params else stage.new_history()
            )
            session.saved = params.get("save", False)
            return {"session": "s", "model": session.model, "path": None}
        case "session.list":
            known = STAGE.glob("*.history")
            return {"sessions": [{"path": str(path), "title": "Old", "cwd": params["cwd"]} for path in known]}
        case "session.prompt" | "session.compact":
            if session.running:
                raise stage.Failure("a turn is running")
            if params.get("images") and session.model != "fake/large":
                raise stage.Failure("the model takes no images")
            session.running = True
            session.stopped.clear()
            stage.in_background(session.turn, number, params.get("prompt", "Compacted."))
            return None
        case "session.steer":
            if not session.running:
                raise stage.Failure("no turn is running")
            session.steering.put(params["text"])
            return {"held": True}
        case "session.interrupt":
            session.stopped.set()
        case "session.set":
            if all(model["model"] != params["model"] for model in MODELS):
                raise stage.Failure("unknown model")
            session.model = params["model"]
            return {"model": session.model}
        case "ask.reply":
            stage.reply(params["ask"], params.get("result", {"cancelled": True}))
        case "shutdown":
            os._exit(0)
    return {}


def receive(request):
    try:
        if (result := answer(request["id"], request["method"], request["params"])) is not None:
            send(id=request["id"], result=result)
    except stage.Failure as failure:
        send(id=request["id"], error=str(failure))


if sys.argv[1] == "trust":
    TRUSTED.write_text(sys.argv[2])
else:
    stage.serve(receive)
