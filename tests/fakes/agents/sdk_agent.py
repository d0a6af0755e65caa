"""An agent on the official ACP SDK, which validates all that it is sent and shapes all that it says."""

import asyncio

import acp
from acp import schema


def text(words):
    return schema.TextContentBlock(text=words)


class Agent:
    def on_connect(self, client):
        self.client = client
        self.stopped = asyncio.Event()

    async def initialize(self, protocol_version, client_capabilities, **_):
        assert client_capabilities.elicitation.form is not None
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True),
            session_capabilities=schema.SessionCapabilities(system_prompt={}),
        )
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=capabilities)

    async def new_session(self, mcp_servers, system_prompt, **_):
        self.given = [mcp_servers[0].name, mcp_servers[0].env[0].value, system_prompt.content[0].text]
        return schema.NewSessionResponse(session_id="only")

    async def load_session(self, session_id, **_):
        if session_id != "only":
            raise acp.RequestError.resource_not_found(session_id)
        await self.say("A replayed answer.")
        return schema.LoadSessionResponse()

    async def say(self, words):
        await self.client.session_update("only", schema.AgentMessageChunk(content=text(words)))

    async def cancel(self, **_):
        self.stopped.set()

    async def prompt(self, prompt, **_):
        if prompt[0].text == "hang":
            await self.say("Hanging.")
            await self.stopped.wait()
            return schema.PromptResponse(stop_reason="cancelled")
        step = schema.PlanEntry(content="Edit", priority="high", status="in_progress")
        await self.client.session_update("only", schema.AgentPlanUpdate(entries=[step]))
        diff = schema.FileEditToolCallContent(path="a.txt", old_text="old\n", new_text="new\n")
        call = schema.ToolCallStart(tool_call_id="t", title="Edit", kind="edit", content=[diff])
        await self.client.session_update("only", call)
        permission = await self.client.request_permission(
            session_id="only",
            tool_call=schema.ToolCallUpdate(tool_call_id="t"),
            options=[schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once")],
        )
        form = schema.ElicitationSchema(properties={"count": schema.ElicitationIntegerPropertySchema()})
        mode = schema.ElicitationFormSessionMode(session_id="only", requested_schema=form)
        filled = await self.client.create_elicitation(message="How many?", mode=mode)
        await self.say(repr([*self.given, prompt[1].mime_type, permission.outcome.option_id, filled.content]))
        return schema.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
