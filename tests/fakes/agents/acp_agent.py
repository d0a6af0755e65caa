"""A scripted ACP agent. See `stage`."""

import json
import time

import stage
from stage import STAGE, quirk

OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "no", "name": "Reject", "kind": "reject_once"},
    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
]
CAPABILITIES = {"loadSession": True, "sessionCapabilities": {"close": {}}}
sessions = {}


def send(**message):
    stage.send(jsonrpc="2.0", **message)


class Session(stage.Actor):
    model = "small"

    def __init__(self, history):
        super().__init__(history)
        self.id = history.stem
        history.touch()
        sessions[self.id] = self

    def update(self, kind, fields):
        send(
            method="session/update",
            params={"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}},
        )

    def say(self, text):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": text}})

    def tool(self, command):
        call = {"toolCallId": "t", "title": "bash", "kind": "execute", "rawInput": {"command": command}}
        self.update("tool_call", call)
        self.update("tool_call_update", {"toolCallId": "t", "status": "completed"})

    def request(self, method, params):
        message = {"jsonrpc": "2.0", "method": method, "params": {"sessionId": self.id, **params}}
        return stage.request(lambda number: {"id": number, **message})

    def report(self, method, params):
        self.say(json.dumps(self.request(method, params)))

    def permit(self, command):
        call = {"toolCallId": "p", "title": "bash", "kind": "execute", "rawInput": {"command": command}}
        self.update("tool_call", call)
        answer = self.request(
            "session/request_permission", {"toolCall": {"toolCallId": "p"}, "options": OPTIONS}
        )
        self.say("allowed" if answer["outcome"].get("optionId") in ("yes", "always") else "refused")

    def choose(self, title, options):
        schema = {"properties": {"pick": {"type": "string", "enum": options}}, "required": ["pick"]}
        answer = self.request(
            "elicitation/create", {"message": title, "mode": "form", "requestedSchema": schema}
        )
        self.say(answer.get("content", {}).get("pick", "nothing"))

    def state(self):
        models = [{"value": name, "name": name.title()} for name in ("small", "large")]
        option = {"id": "m", "category": "model", "currentValue": self.model, "options": models}
        return {"sessionId": self.id, "configOptions": [option], **quirk("opened", {})}

    def turn(self, number, blocks):
        try:
            self.play(blocks[0]["text"])
        except stage.Failure as failure:
            send(
                id=number,
                error={"code": -32603, "message": "Internal error", "data": {"details": str(failure)}},
            )
        else:
            reason = "cancelled" if self.stopped.is_set() else quirk("stop_reason", "end_turn")
            send(id=number, result={"stopReason": reason, "usage": {"inputTokens": 7, "outputTokens": 3}})


def answer(method, params):
    session = sessions.get(params.get("sessionId"))
    match method:
        case "initialize":
            return {
                "protocolVersion": quirk("version", 1),
                "_meta": {"steering": {"supported": quirk("steers", True)}},
                "agentCapabilities": quirk("offers", CAPABILITIES),
            }
        case "session/new":
            while quirk("slow_to_open"):
                time.sleep(0.005)
            session = Session(stage.new_history())
            session.update("available_commands_update", {"availableCommands": quirk("commands", [])})
            return session.state()
        case "session/load" | "session/resume":
            if not (history := STAGE / f"{params['sessionId']}.history").exists():
                raise stage.Failure(quirk("lost", {"code": -32002, "message": "Resource not found"}))
            session = Session(history)
            if method == "session/load":
                session.say("A replayed answer.")
                session.tool("a replayed command")
            return session.state()
        case "session/list":
            known = STAGE.glob("*.history")
            return {"sessions": [{"sessionId": path.stem, "cwd": params["cwd"]} for path in known]}
        case "session/set_config_option":
            if params["value"] not in ("small", "large"):
                raise stage.Failure({"code": -32602, "message": "Unknown model"})
            session.model = params["value"]
            return session.state()
        case "_session/steering":
            session.steering.put(params["prompt"][0]["text"])
            return {"outcome": "injected"}
        case "session/close":
            del sessions[session.id]
        case "session/set_mode":
            pass
        case _:
            raise stage.Failure({"code": -32601, "message": "Method not found"})
    return {}


def receive(message):
    method, params = message.get("method"), message.get("params", {})
    if method is None:
        stage.reply(message["id"], message.get("result") or message["error"])
    elif method in quirk("ignores", ()):
        pass
    elif error := quirk("refuses", {}).get(method):
        send(id=message["id"], error=error)
    elif method == "session/cancel":
        sessions[params["sessionId"]].stopped.set()
    elif method == "session/prompt":
        session = sessions[params["sessionId"]]
        session.stopped.clear()
        stage.in_background(session.turn, message["id"], params["prompt"])
    else:
        try:
            send(id=message["id"], result=answer(method, params))
        except stage.Failure as failure:
            send(id=message["id"], error=failure.args[0])


stage.serve(receive)
