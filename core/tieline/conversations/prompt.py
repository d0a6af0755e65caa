"""Turns a request into what the agent is given: words, quoted context and files."""

import asyncio
import contextlib
import re
import shlex
from typing import TYPE_CHECKING

import msgspec

from tieline.agents import presets, prompts
from tieline.agents.api import Attachment, Prompt, Session
from tieline.channels.folder import TERMINAL
from tieline.conversations import untrusted
from tieline.errors import Problem
from tieline.programs import output_of
from tieline.render import code, escape
from tieline.store.inbox import Item
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import File, Quote

if TYPE_CHECKING:
    from tieline.conversations.conversation import Conversation
    from tieline.conversations.setup import Setup

SILENCE = "NO_REPLY"
"""The whole answer of a turn that has nothing to report."""

_CONTINUE = "You were cut off while working on this. Check what is already done, then finish it:\n\n"
_RETRY = (
    "Your owner missed your last question or request for approval, and is here now. "
    "Check what is already done, try that step again, and finish this:\n\n"
)
_CODE_BLOCK = re.compile(r"(`{3,}+)(?:[\w+-]*[ \t]*\r?\n)?(?P<command>(?:(?!\1).)++)\1", re.DOTALL)
_CODE_SPAN = re.compile(r"(`{1,2}+)(?P<command>(?:(?!\1).)+)\1")
_BLOCK_MARKER = re.compile(r"^ {0,3}(?:>|```)", re.MULTILINE)  # As a redirection, `>` truncates a file.
_CONTEXT_SECONDS = 15
_MOST_CONTEXT = 50
_FETCH_TRIES = 4
_FETCH_SECONDS = 900


def is_silence(answer: str) -> bool:
    return answer.strip(" \n.`*") == SILENCE


async def build(
    conversation: Conversation, item: Item, session: Session, setup: Setup
) -> tuple[Prompt, str | None]:
    """The prompt, and the message up to which the agent will then have read the thread."""
    request, read_to = item.request, conversation.memory.last_read
    if presets.resolve(setup.agent).executes_prompt:
        return _build_executable_prompt(conversation, item), read_to
    if request.authority in ("guest", "wake"):
        prompt = Prompt(_wake(item, has_tools=setup.persona.tools != "none"))
    elif request.authority == "agent":
        prompt = Prompt(from_agent(item))
    elif _is_agent_command(request.text, session):
        # An agent passes the rest of the prompt to its command, which may execute or store it.
        if request.context:
            conversation.notify("The quoted text was left out: it would be part of the command.", item)
        prompt = await _from_owner(conversation, item, session, [], is_command=True)
    else:
        if (thread := await _thread_since_last_turn(conversation, item)) is not None:
            read_to = request.msg_id
        prompt = await _from_owner(conversation, item, session, [*(thread or ()), *request.context])
    preface = _RETRY if request.is_retried else _CONTINUE if request.is_continued else ""
    return Prompt(preface + prompt.text, prompt.files), read_to


def _build_executable_prompt(conversation: Conversation, item: Item) -> Prompt:
    """Return the owner's text alone. Raises Problem if any of `item.request.text` has another author."""
    request = item.request
    # The gateway's own requests have no sender. A teammate's redirect appends an untrusted block.
    is_owner_text = request.authority == "owner" and request.sender and not conversation.workflow_name
    if not is_owner_text or prompts.has_untrusted_block(request.text):
        hint = " A workflow can use `cmd:./script`." if conversation.workflow_name else ""
        raise Problem(f"This agent runs only commands that you type, so this request was not run.{hint}")
    if not request.text.strip():
        raise Problem("That message has no command. This agent does not run quotes, forwards or attachments.")
    if request.files:
        conversation.notify("Attachments were left out: this agent takes only the text that you type.", item)
    is_markdown = not conversation.is_internal and conversation.place.channel != TERMINAL
    return Prompt(_extract_command(request.text) if is_markdown else request.text)


def _extract_command(markdown: str) -> str:
    """Remove code formatting around the whole text. Raises Problem for other block formatting."""
    if match := _CODE_BLOCK.fullmatch(markdown.strip()) or _CODE_SPAN.fullmatch(markdown.strip()):
        return match["command"].strip()
    if _BLOCK_MARKER.search(markdown):
        raise Problem(
            "That was not run: it has a quote or a code block, which a shell would read as commands. "
            "Send only the command, or put all of it in one code block."
        )
    return markdown


def _is_agent_command(text: str, session: Session) -> bool:
    """`session.commands` is empty until the agent has listed them, so any `/name` counts until then."""
    if not (text.startswith(("/", "!")) and prompts.is_command(f"/{text[1:]}")):
        return False
    return text.split()[0][1:] in session.commands or (text.startswith("/") and not session.commands)


async def _from_owner(
    conversation: Conversation, item: Item, session: Session, quotes: list[Quote], *, is_command: bool = False
) -> Prompt:
    request = item.request
    text, files = f"/{request.text[1:]}" if is_command else request.text, []
    for file in request.files:
        try:
            attachment = await _attachment(conversation, file)
            if is_command or not attachment.mime.startswith("audio/") or session.takes_audio:
                files.append(attachment)
            elif request.context:  # A forwarded voice is not the owner's.
                quotes.append(Quote(text=await _transcribe(conversation, attachment)))
            else:
                text = f"{text}\n\n{await _transcribe(conversation, attachment)}".strip()
        except Problem as problem:
            cause = str(problem)
            if "\n" in cause and not conversation.is_private:  # It quotes a program's output.
                cause = conversation.confide(cause)
            conversation.notify(f"⚠️ {code(file.name or 'The attachment')} was left out. {cause}", item)
    if request.files and not (text or files or quotes):
        raise Problem("Nothing was left to give the agent.")
    return Prompt(f"{text}\n\n{untrusted.enclose(quotes)}".strip() if quotes else text, files)


def _wake(item: Item, *, has_tools: bool) -> str:
    is_answered = item.request.report_to is None or item.request.asked
    lines = [
        "Someone who is not your owner has written." if item.request.sender else "An alert has arrived.",
        f"Read it with the tieline tool `read`, or the command `tieline read message:{item.id}`."
        if has_tools
        else untrusted.enclose_request(item.request),
        "Your answer is the reply to them." if is_answered else "Your answer is a report to your owner.",
        f"If there is nothing to say, answer only {SILENCE}.",
    ]
    return "\n".join(lines)


def from_agent(item: Item) -> str:
    request = item.request
    ending = (
        "Your answer goes back to it." if request.asked else f"To report back, `send` to {request.sender}."
    )
    preface = f"A message from {request.sender}, a teammate who does not have your owner's authority"
    return f"{untrusted.enclose([Quote(text=request.text), *request.context], preface)}\n{ending}"


async def _thread_since_last_turn(conversation: Conversation, item: Item) -> list[Quote] | None:
    """What was posted in a group's thread without reaching the agent. The turn can do without it."""
    memory, place, msg_id = conversation.memory, conversation.place, item.request.msg_id
    if not (memory.group and msg_id and place.thread):
        return None
    with contextlib.suppress(BridgeError, TimeoutError, msgspec.ValidationError):
        async with asyncio.timeout(_CONTEXT_SECONDS):
            channel = await conversation.services.channels.connected(place)
            if msg_id == place.thread or not channel.can("read"):
                return []
            response = await channel.call("read", place, after=memory.last_read, before=msg_id)
            return msgspec.convert(response.get("messages", []), list[Quote])[-_MOST_CONTEXT:]
    return None


async def _attachment(conversation: Conversation, file: File) -> Attachment:
    config = conversation.services.config
    if file.error:
        raise Problem(escape(file.error))
    inbox = config.home.downloads / conversation.place.channel
    try:
        async with asyncio.timeout(_FETCH_SECONDS):  # The turn holds a slot meanwhile.
            path = (inbox / (file.path or await _fetch(conversation, file.ref or ""))).resolve()
        is_inside = path.is_relative_to(inbox.resolve()) and path.is_file()
    except TimeoutError:
        raise Problem(f"It could not be downloaded within {_FETCH_SECONDS // 60} minutes.") from None
    except OSError, ValueError, RuntimeError:
        is_inside = False
    if not is_inside:
        raise Problem("It is not a file in the channel's inbox folder.")
    if path.stat().st_size > (megabytes := config.settings.limits.file_megabytes) * 1e6:
        raise Problem(f"It is larger than {megabytes:g} MB (`limits.file_megabytes`).")
    from mimetypes import guess_type

    name = file.name or path.name
    return Attachment(path, name, file.mime or guess_type(name)[0] or "application/octet-stream")


async def _fetch(conversation: Conversation, ref: str) -> str:
    for attempt in range(1, _FETCH_TRIES + 1):
        channel = await conversation.services.channels.connected(conversation.place)
        try:
            return str((await channel.call("fetch", conversation.place, ref=ref)).get("path"))
        except BridgeError as error:
            if attempt == _FETCH_TRIES or error.kind not in ("retry", "unknown", "rate_limited"):
                raise Problem(f"It could not be downloaded: {escape(str(error))}") from None
            await asyncio.sleep(error.retry_after or attempt)
    raise AssertionError("the last attempt returns or raises")


async def _transcribe(conversation: Conversation, audio: Attachment) -> str:
    services = conversation.services
    if not (template := services.config.settings.transcribe):
        raise Problem(
            "This agent takes no audio. Set a command that prints a file's words in `tieline.toml`, such as "
            '`transcribe = "whisper-cli --no-timestamps --file {}"`.'
        )
    try:
        words = shlex.split(template if "{}" in template else f"{template} {{}}")
    except ValueError as error:
        raise Problem(f"`transcribe` in `tieline.toml` cannot be read: {error}.") from None
    command = [word.replace("{}", str(audio.path)) for word in words]
    if not (text := await output_of(command, cwd=audio.path.parent, env=services.agent_env(), seconds=300)):
        raise Problem("The `transcribe` command heard no words.")
    return text
