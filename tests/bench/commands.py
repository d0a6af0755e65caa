"""Commands as a shell runs them, from launch to exit."""

import json
import subprocess
import sys

from tests.bench.figures import duration, table, typical
from tests.bench.samples import answer
from tests.bench.stage import Stage
from tests.support.gateway import TIELINE

MANY = 1000


def command(gateway, line, expected, stdin="", times=9):
    """The median time of `tieline LINE`, whose output must hold `expected`."""

    def run():
        output = gateway.run(*line.split(), stdin=stdin).stdout
        assert expected in output, f"`tieline {line}` printed {output[-500:]!r}"

    return duration(typical(run, times=times))


def mcp_calls(gateway, count):
    """As a client does, it waits for each response."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([TIELINE, "mcp"], env=gateway.env, text=True, **pipes) as server:

        def request(method, **params):
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            print(line, file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())["result"]

        client = {"name": "bench", "version": "1"}
        request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        assert "send" in [tool["name"] for tool in request("tools/list")["tools"]]
        for _ in range(count):
            result = request("tools/call", name="send", arguments={"address": "@owner", "text": "By MCP"})
            assert "Delivered" in result["content"][0]["text"], result


def rows(stage):
    gateway = stage.gateway
    yield "Python alone", duration(typical(subprocess.check_call, [sys.executable, "-c", ""]))
    yield "`--help`", command(gateway, "--help", "Commands:")
    for label, size in (("4 KB", 4096), ("1 MB", 1_000_000)):
        text = answer(size)
        yield f"`render`, {label}", command(gateway, "render --format telegram_html", "<b>", text, times=5)
    yield "`channels list`, no gateway", command(gateway, "channels list", "telegram")
    yield "`send '#room'`, no gateway", command(gateway, "send #room Hello", "in thread")
    yield "`chat`, piped, no gateway", command(gateway, "chat", "Hello", "Hello\n", times=3)

    stage.start().ping()
    yield "`status`", command(gateway, "status", "running")
    yield "`send @owner`, until delivered", command(gateway, "send @owner Hello", "Delivered")
    assert len([post for post in stage.platform.posts if post.text == "Hello"]) == 9
    yield "`chat`, piped, one line", command(gateway, "chat", "Hello", "Hello\n")
    lines = [f"Line {number}\n" for number in range(MANY)]
    yield f"`chat`, piped, {MANY:,} lines", command(gateway, "chat", lines[-1], "".join(lines), times=1)
    yield "`mcp`, start and list the tools", duration(typical(mcp_calls, gateway, 0))
    yield f"`mcp`, {MANY:,} calls of `send`", duration(typical(mcp_calls, gateway, MANY, times=1))
    assert len(stage.platform.posts_with("By MCP")) == MANY


if __name__ == "__main__":
    with Stage() as stage:
        stage.gateway.write("tieline.toml", f"agent = {json.dumps(stage.gateway.arguments[1])}")
        table(["`tieline …`", "Time"], rows(stage))
