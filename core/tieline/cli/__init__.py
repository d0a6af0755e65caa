"""The `tieline` command. A subcommand's module is imported only when it is called."""

import importlib
from typing import TYPE_CHECKING, Any

import click

from tieline import VERSION
from tieline.errors import Problem

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each is `tieline.cli.MODULE.NAME`. The summaries stand here so that --help imports nothing.
COMMANDS = {
    "run": ("run", "Run the gateway in the foreground."),
    "chat": ("chat", "Chat with the agent in this terminal (the default)."),
    "setup": ("setup", "Choose the agent and connect a channel, step by step."),
    "doctor": ("doctor", "Check the home, the agent and each channel, and give the fix."),
    "status": ("verbs", "Show the channels, turns, queues and stuck deliveries."),
    "service": ("service", "Keep the gateway running, under systemd or launchd."),
    "channels": ("channels", "List, add, check and restart channels."),
    "send": ("verbs", "Send a message or a file to a chat, the owner, a persona or a room."),
    "ask": ("verbs", "Ask the owner or a persona, and wait for the answer."),
    "read": ("verbs", "Read a room or a conversation."),
    "wait": ("verbs", "Wait until a persona is idle."),
    "broadcast": ("verbs", "Send a message to every persona."),
    "rooms": ("verbs", "List the rooms."),
    "projects": ("crew", "List the other homes, and what can be reached there."),
    "outbox": ("verbs", "List what has not been delivered, and settle it."),
    "personas": ("crew", "List, show, create and run personas."),
    "workflows": ("crew", "List and run workflows."),
    "sessions": ("crew", "List sessions, and bookmark or restore a crew's."),
    "trust": ("crew", "Load the personas and workflows that a project holds."),
    "mcp": ("verbs", "Serve the verbs as MCP tools."),
    "render": ("render", "Show the parts that a channel would get for some Markdown."),
}
_OWN_OPTIONS = ("-h", "--help", "--version")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"tieline.cli.{COMMANDS[cmd_name][0]}"), cmd_name
        )
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from tieline.userfiles import did_you_mean

            hint = " To give the agent a task: `tieline -p TEXT`." if " " in args[0] else ""
            ctx.fail(f"There is no command `{args[0]}`.{hint or did_you_mean(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name][1]) for name in names] + options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Bare `tieline`, with or without options, is `tieline chat`."""
        position = 0
        while position < len(args) and args[position].partition("=")[0] == "--home":
            position += 1 if "=" in args[position] else 2
        following = args[position] if position < len(args) else "-"
        if following == "help":
            return super().parse_args(ctx, [*args[position + 1 :], "--help"])
        is_completing_a_name = ctx.resilient_parsing and position >= len(args)
        if following.startswith("-") and following not in _OWN_OPTIONS and not is_completing_a_name:
            args = ["chat", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            raise click.ClickException(str(problem)) from None


@click.group("tieline", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--home", metavar="DIR", help="Settings and state. Default: $TIELINE_HOME or ~/.tieline.")
@click.version_option(VERSION)
@click.pass_context
def main(ctx: click.Context, home: str | None) -> None:
    """Your coding agent, in the chat apps you already use."""
    ctx.obj = home
