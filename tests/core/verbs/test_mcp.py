"""Held against the official MCP client."""

import asyncio
import json

from mcp import Client, StdioServerParameters

from tests.support.gateway import TIELINE


def as_offered(agent, turn):
    (server,) = agent.sessions[turn.session]["mcpServers"]
    env = {each["name"]: each["value"] for each in server["env"]}
    return StdioServerParameters(command=server["command"], args=server["args"], env=env)


async def test_a_session_is_offered_its_tools_and_told_where_it_speaks(chat, agent, turn):
    async with Client(as_offered(agent, turn)) as client:
        assert "chat:42" in client.instructions
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"send", "ask", "read", "wait", "broadcast"} <= tools.keys()
        assert "outbox_resolve" not in tools
        assert tools["send"].input_schema["required"] == ["address"]

        asking = asyncio.create_task(client.call_tool("ask", {"address": "@owner", "text": "Which?"}))
        await asyncio.to_thread(chat.expect, "Which?")
        refused = await client.call_tool("send", {"address": "chat:elsewhere", "text": "hi"})
        assert refused.is_error and "`publish`" in refused.content[0].text
        chat.say("That one")
        assert (await asking).content[0].text == "That one"


async def test_the_command_serves_the_owners_own_client(gateway, chat):
    async with Client(StdioServerParameters(command=TIELINE, args=["mcp"], env=gateway.env)) as client:
        result = await client.call_tool("send", {"address": "chat:42", "text": "From my editor"})
    assert result.content[0].text == "Delivered to chat:42 as bot-0."


def test_arguments_are_held_to_the_schema_and_no_more(gateway, chat):
    gateway.call("send", address="#a", text="x")()
    calls = [{"name": "read", "arguments": each} for each in (["#a"], {"address": "#a", "limit": 2.0})]
    lines = [json.dumps({"id": id, "method": "tools/call", "params": call}) for id, call in enumerate(calls)]
    responses = map(json.loads, gateway.run("mcp", stdin="\n".join(lines)).stdout.splitlines())
    texts = {each["id"]: each["result"]["content"][0]["text"] for each in responses}
    assert "must be an object" in texts[0] and texts[1].endswith("@owner] x")
