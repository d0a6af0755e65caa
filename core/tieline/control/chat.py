"""Gives a terminal that has connected its chat, and then speaks the bridge protocol with it."""

from tieline.addresses import Place, is_abroad
from tieline.agents import presets
from tieline.agents.api import Usage
from tieline.conversations import commands
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.setup import agent_label, setup_of
from tieline.peer import Peer
from tieline.personas import tidy_name
from tieline_protocol.framing import Json


async def serve(directory: Directory, peer: Peer, args: Json) -> None:
    terminal = directory.services.channels.terminal
    chat = terminal.free_chat()
    conversation = directory.open(Place(terminal.name, chat))
    memory, agent, persona = conversation.memory, args.get("agent"), tidy_name(args.get("persona") or "")
    if agent:
        presets.resolve(agent)
    if is_abroad(f"@{persona}"):
        from tieline.projects.outgoing import split

        split(directory.services.config, f"@{persona}")
    elif persona:
        directory.services.personas.get(persona)
    # What an earlier terminal chose does not outlast it.
    memory.persona, memory.agent, memory.cwd, memory.approvals = persona or None, agent, args.get("cwd"), None
    welcome = {"chat": chat, "commands": commands.SUMMARIES} | _settle_in(conversation)
    conversation.save()
    peer.write({"ok": True, "result": welcome})
    await terminal.attach(chat, peer)


def _settle_in(conversation: Conversation) -> Json:
    """Drop a session that no longer fits, and say who answers and where."""
    if is_abroad(address := f"@{conversation.persona_name}"):
        return {"agent": address, "cwd": "another home", "no_agent": False}
    memory, setup = conversation.memory, setup_of(conversation)
    if memory.session and not setup.owns(memory.session) and not conversation.current:
        memory.session, memory.model, memory.usage = None, None, Usage()
    has_agent = memory.agent or setup.persona.agent or conversation.services.default_agent()
    return {"agent": agent_label(setup.agent), "cwd": str(setup.cwd), "no_agent": not has_agent}
