"""A scripted `pi --mode rpc`, with tieline's extension loaded. See `stage`."""

import json
import sys
from pathlib import Path

import stage
from stage import quirk, send

MODELS = [{"provider": "fake", "id": name, "contextWindow": 1000} for name in ("small", "large")]


class Session(stage.Actor):
    model = MODELS[0]

    def say(self, text):
        send(type="message_update", assistantMessageEvent={"type": "text_delta", "delta": text})

    def tool(self, command):
        send(type="tool_execution_start", toolCallId="t", toolName="bash", args={"command": command})
        send(type="tool_execution_end", toolCallId="t", toolName="bash", isError=False)

    def dialog(self, method, fields):
        return stage.request(
            lambda id: {"type": "extension_ui_request", "id": str(id), "method": method, **fields}
        )

    def report(self, method, fields):
        answer = self.dialog(method, fields)
        self.say(json.dumps({key: answer[key] for key in answer.keys() - {"type", "id"}}))

    def permit(self, command):
        self.use("bash", {"command": command})

    def use(self, tool, arguments):
        call = json.dumps({"toolCallId": "p", "toolName": tool, "args": arguments})
        answer = self.dialog("confirm", {"title": "tieline-asks", "message": call})
        self.say("allowed" if answer.get("confirmed") else "refused")

    def choose(self, title, options):
        self.say(self.dialog("select", {"title": title, "options": options}).get("value", "nothing"))

    def overlook_steering(self):
        self.steering.put(self.steering.get())

    def turn(self, prompt):
        self.history.touch()
        message = {"role": "assistant", "stopReason": "stop", "usage": {"input": 7, "output": 3}}
        try:
            self.play(prompt)
        except stage.Failure as failure:
            message |= {"stopReason": "error", "errorMessage": str(failure)}
        send(type="message_end", message=message)
        send(type="message_end", message={"role": "toolResult"})
        send(type="agent_end")
        send(type="agent_settled", aborted=self.stopped.is_set())


def answer(command):
    match command["type"]:
        case "get_state":
            return {"sessionFile": str(session.history), "model": session.model}
        case "get_commands":
            return {"commands": [{"name": name} for name in quirk("commands", ["tieline-asks", "review"])]}
        case "get_available_models":
            return {"models": MODELS}
        case "set_model":
            if not (found := [model for model in MODELS if model["id"] == command["modelId"]]):
                raise stage.Failure("Model not found")
            session.model = found[0]
        case "prompt" if command["message"] == "/review":
            return {"disposition": "handled"}
        case "prompt":
            session.stopped.clear()
            if quirk("extension_was_running"):
                send(type="agent_settled", aborted=False)
            return {"disposition": "started"}
        case "steer":
            session.steering.put(command["message"])
        case "clear_queue" if not quirk("old"):
            return {"steering": [session.steering.get() for _ in range(session.steering.qsize())]}
        case "abort":
            session.stopped.set()
        case "compact":
            pass
        case other:
            raise stage.Failure(f"Unknown command: {other}")
    return None


def receive(command):
    if command["type"] == "extension_ui_response":
        return stage.reply(command["id"], command)
    try:
        outcome = {"success": True, "data": answer(command)}
    except stage.Failure as failure:
        outcome = {"success": False, "error": str(failure)}
    send(type="response", id=command.get("id"), command=command["type"], **outcome)
    if outcome.get("data") == {"disposition": "started"}:
        stage.in_background(session.turn, command["message"])
    return None


(stage.STAGE / "arguments.json").write_text(json.dumps(sys.argv[1:]))
resumed = "--session" in sys.argv and Path(sys.argv[sys.argv.index("--session") + 1])
session = Session(resumed or stage.new_history())
stage.serve(receive)
