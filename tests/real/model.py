"""A scripted model on loopback, for real agents to talk to.

The script travels in the prompt, so the order of requests does not matter:

    script(say("Let me see."), write(path, "hi"), run("ls"), call("send", text="x"), say("Done."))

A prompt with no script, or one that is played out, is answered with "OK". A guest's prompt has only
the address of the message, so the model reads that with tieline's `read` tool and plays the script in it.
"""

import contextlib
import json
import re
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.real.model_dialects import dialect_for

_SCRIPT = re.compile(r"SCRIPT([0-9a-f]+)END")
_GUEST_MESSAGE_ADDRESS = re.compile(r"`tieline read (message:\d+)`")
# Qwen refuses a call to a deferred tool until the model has fetched its schema.
_REQUIRED_SEARCH = re.compile(r"Run tool_search with (select:\w+)")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")


def script(*steps):
    """Prompt text that no chat format or agent will alter."""
    return f"SCRIPT{json.dumps(steps, default=str).encode().hex()}END"


def say(text):
    return {"say": text}


def slowly(text, pause=0.2, times=600):
    """Stream `text` again and again: something to watch, or to stop."""
    return {"say": text, "pause": pause, "times": times}


def wait_for_release():
    """Keep the response open until the test sets `Model.released`."""
    return {"say": "", "wait_for_release": True}


def say_result():
    """Say what the last tool returned."""
    return {"say_result": True}


def write(path, content):
    """Write a file with the agent's own tool. `path` is absolute."""
    return {"tool": "write", "path": path, "content": content}


def read(path):
    """Read a file with the agent's own tool. `path` is absolute."""
    return {"tool": "read", "path": path}


def run(command):
    """Run a command with the agent's own tool."""
    return {"tool": "run", "command": command}


def call(name, /, **arguments):
    """Call the tool of that name, or the MCP tool that the agent has put a prefix on."""
    return {"tool": "call", "name": name, "arguments": arguments}


def fail(status, message):
    return {"fail": status, "message": message}


class Call(NamedTuple):
    name: str
    arguments: dict
    namespace: str | None = None


class Model:
    def __init__(self):
        self.requests = []
        """The body of each request, as text."""
        self.tool_results = []
        """The latest tool result of each request's current script."""
        self.released, self.closed = threading.Event(), threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def saw(self, *texts):
        """Whether one request held all of `texts`: an old answer and a new prompt, say."""
        escaped = [json.dumps(text)[1:-1] for text in texts]
        return any(all(text in request for text in escaped) for request in self.requests)

    def close(self):
        self.closed.set()
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._reply(404, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count" in self.path.lower():
            return self._reply(200, {"input_tokens": 10, "totalTokens": 10})
        if not (dialect := dialect_for(self.path)):
            return self._reply(404, {})
        self.server.model.requests.append(json.dumps(request))
        steps, result = _remaining(request)
        self.server.model.tool_results.append(result)
        if steps and "fail" in steps[0]:
            error = {
                "type": "invalid_request_error",
                "code": steps[0]["fail"],
                "message": steps[0]["message"],
            }
            return self._reply(steps[0]["fail"], {"type": "error", "error": error})
        speech, tool = _next_move(steps, result, dict(_tools(request.get("tools") or [])))
        # Qwen compacts a history only if the reported token count falls.
        events = dialect(self._pieces(speech), tool, int(self.headers["Content-Length"]) // 4)
        if ":generateContent" in self.path:
            return self._reply(200, next(events))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The agent was stopped.
            for event in events:
                name = f"event: {event['type']}\n" if "type" in event else ""
                data = event if isinstance(event, str) else json.dumps(event)
                self.wfile.write(f"{name}data: {data}\n\n".encode())
        return None

    def _pieces(self, speech):
        for step in speech:
            if "wait_for_release" in step:
                self.server.model.released.wait()
                continue
            for _ in range(step.get("times", 1)):
                yield step["say"]
                if self.server.model.closed.wait(step.get("pause", 0)):
                    return

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def _history(node):
    """Yield ("script", steps), ("result", text) and ("answer", None), in any dialect's order."""
    if isinstance(node, str):
        for found in _SCRIPT.findall(node):
            yield "script", json.loads(bytes.fromhex(found))
        for address in _GUEST_MESSAGE_ADDRESS.findall(node):
            yield "script", [call("read", address=address) | {"server": "tieline", "play_result": True}]
    elif isinstance(node, list):
        for item in node:
            yield from _history(item)
    elif node and isinstance(node, dict):
        if node.get("role") == "tool" or node.get("type") in _RESULTS or "functionResponse" in node:
            yield "result", _text(node.get("content") or node.get("output") or node.get("functionResponse"))
        elif node.get("role") in ("assistant", "model"):
            yield "answer", None
        elif node.get("type") != "function_call":
            yield from _history(list(node.values()))


def _text(result):
    if isinstance(result, list):
        return "\n".join(map(_text, result))
    if isinstance(result, dict):
        inner = result.get("text") or result.get("response") or result.get("output")
        return _text(inner) if inner else json.dumps(result)
    return result or ""


def _remaining(request):
    """The steps of the latest script that are still to play, and the last tool's result."""
    steps, result, answered = [], "", False
    for kind, value in _history([request.get(key) for key in ("messages", "input", "contents")]):
        answered = kind == "answer"
        if kind == "script":
            steps, result = value, ""
        elif kind == "result":
            steps, result = _advance_script(steps, value), value
    return [] if answered else steps, result


def _advance_script(steps, result):
    """The steps that remain once the first tool step has returned `result`."""
    index = next((index for index, step in enumerate(steps) if "tool" in step), None)
    if index is None:
        return []
    if search := _REQUIRED_SEARCH.search(result):
        return [call("tool_search", query=search[1]), *steps[index:]]
    if "play_result" in steps[index]:
        return dict(_history(result)).get("script", [])
    return steps[index + 1 :]


def _next_move(steps, result, tools):
    """What to say, and then which tool to call."""
    speech = []
    for step in steps:
        if "tool" not in step:
            speech.append(say(result) if "say_result" in step else step)
        elif tool := _choose(step, tools):
            return speech, tool
        else:
            return [say(f"I have no tool for {step.get('name', step['tool'])}.")], None
    return speech or [say("OK")], None


def _tools(declared, namespace=None):
    """Yield each tool's name, with its parameters and its namespace. An MCP tool's name has a prefix."""
    for tool in declared:
        if group := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _tools(group, tool.get("name"))
        elif "name" in (tool := tool.get("function", tool)):
            schema = tool.get("parameters") or tool.get("input_schema") or tool.get("parametersJsonSchema")
            prefix = f"{namespace}_" if namespace and namespace.startswith("mcp__") else ""
            yield prefix + tool["name"], ((schema or {}).get("properties", {}), namespace)


def _deferred(step, tools):
    """Claude and Qwen do not declare MCP tools, but leave the model to search for them."""
    name = f"mcp__{step.get('server', 'tieline')}__{step['name']}"
    if "tool_call" in tools:
        return Call("tool_call", {"name": name, "arguments": step["arguments"]})
    return Call(name, step["arguments"]) if "ToolSearch" in tools else None


def _choose(step, tools):
    def first(*names):
        return next((name for name in tools if name.lower() in names), None)

    if step["tool"] == "call":
        if step["name"] in tools and "server" not in step:
            return Call(step["name"], step["arguments"], tools[step["name"]][1])
        pattern = re.compile(rf"{step.get('server', 'tieline')}_+{step['name']}$")
        if not (name := next(filter(pattern.search, tools), None)):
            return _deferred(step, tools)
        namespace = tools[name][1]
        return Call(step["name"] if namespace else name, step["arguments"], namespace)
    if step["tool"] in ("read", "write") and (name := first(step["tool"], f"{step['tool']}_file")):
        key = next(key for key in ("filePath", "file_path", "path") if key in tools[name][0])
        return Call(name, {key: step["path"]} | ({"content": step["content"]} if "content" in step else {}))
    if not (name := first("bash", "run_shell_command", "exec_command")):
        return None
    command = step.get("command") or f"printf %s {shlex.quote(step['content'])} > {shlex.quote(step['path'])}"
    everything = {
        "command": command,
        "cmd": command,
        "description": "A scripted command",
        "sandbox_permissions": "require_escalated",
        "justification": "A scripted command",
    }
    return Call(name, {key: value for key, value in everything.items() if key in tools[name][0]})
