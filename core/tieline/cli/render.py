"""`tieline render`: the parts that a channel would get."""

import json
import re
from typing import BinaryIO, get_args

import click

from tieline import render as renderer
from tieline.cli.options import json_option
from tieline.render.messages import MIN_LIMIT
from tieline.render.profile import Unit


def _pattern(_ctx: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    try:
        re.compile(value or "")
    except re.error as error:
        raise click.BadParameter(f"not a regular expression: {error}") from None
    return value


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--format", "name", type=click.Choice(renderer.FORMATS), default="markdown", show_default=True)
@click.option("--max-len", type=click.IntRange(MIN_LIMIT), default=4000, show_default=True, metavar="N")
@click.option("--unit", type=click.Choice(get_args(Unit)), default="utf16", show_default=True)
@click.option("--pings", metavar="REGEX", callback=_pattern, help="Text that notifies people; '' for none.")
@json_option
@click.option("--ops", is_flag=True, help="Print JSON with all of each send op's fields, such as styles.")
def render(
    file: BinaryIO, name: str, max_len: int, unit: Unit, pings: str | None, as_json: bool, ops: bool
) -> None:
    """Show the parts that a channel would get for the Markdown in FILE or on standard input."""
    try:
        markdown = file.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.ClickException(
            f"The input is not UTF-8 (byte {error.start}). Save it as UTF-8."
        ) from None
    parts = renderer.render(markdown, renderer.Profile(name, max_len, unit, pings))
    if ops or as_json:
        shown = [
            {"text": part.text, "plain": part.plain, **part.extra} if ops else part.text for part in parts
        ]
        click.echo(json.dumps(shown, ensure_ascii=False, indent=2))
        return
    for number, part in enumerate(parts, 1):
        if len(parts) > 1:
            click.echo(f"──── part {number} of {len(parts)} ────")
        click.echo(part.text)
