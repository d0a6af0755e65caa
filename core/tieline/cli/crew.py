"""`tieline personas`, `workflows`, `sessions`, `trust` and `projects`."""

import click

from tieline.cli.options import home_option
from tieline.cli.verbs import Group, command_for
from tieline.home import Home

personas = Group("personas", "List, show, create and run personas.")
workflows = Group("workflows", "List and run workflows.")
sessions = Group("sessions", "List sessions, and bookmark or restore a crew's.")
trust, projects = map(command_for, ("trust", "projects"))


@personas.command()
@click.argument("name")
@click.option("-p", "--prompt", metavar="TEXT", help="Say this, print the answer and leave.")
@home_option
@click.pass_context
def run(ctx: click.Context, name: str, prompt: str | None, home: Home) -> None:
    """Chat with a persona in this terminal."""
    from tieline.cli.chat import chat

    ctx.invoke(chat, home=home, agent=None, cwd=None, channels=None, persona=name, prompt=prompt)
