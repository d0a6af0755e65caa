"""`channel.json`: all that differs between platforms, as data."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, json

from tieline.render import FORMATS

Id = str | int


class Manifest(Struct, frozen=True, kw_only=True):
    """A tieline channel."""

    command: Annotated[list[str], Meta(description="The bridge, run in the channel's folder.")] = []
    description: Annotated[str, Meta(description="One line, for listings.")] = ""
    enabled: Annotated[bool, Meta(description="False keeps the folder without running it.")] = True
    extends: Annotated[str | None, Meta(description="The bundled channel whose code this one runs.")] = None

    requires_env: Annotated[list[str], Meta(description="Until all are set, the channel is idle.")] = []
    optional_env: Annotated[list[str], Meta(description="Passed to the bridge when set.")] = []
    rename_env: Annotated[
        dict[str, str], Meta(description="For a variable that the code reads, the one that you set.")
    ] = {}
    env_help: Annotated[dict[str, str], Meta(description="Where to get each variable's value.")] = {}
    owner: Annotated[Id | list[Id] | None, Meta(description="The owner's id or ids.")] = None
    owner_env: Annotated[str | None, Meta(description="The variable that holds the owner's ids.")] = None
    ids_ignore_case: Annotated[bool, Meta(description="Compare sender ids as mail addresses are.")] = False

    requires_modules: Annotated[
        list[str], Meta(description="Until Python finds all of these, the channel is idle.")
    ] = []
    install: Annotated[str, Meta(description="What to `pip install` to get those modules.")] = ""

    format: Annotated[str, Meta(description="The markup that the platform takes.")] = "markdown"
    max_message_len: Annotated[int, Meta(ge=16, description="Longer answers are split.")] = 4000
    length_unit: Annotated[
        Literal["utf16", "codepoints", "bytes"], Meta(description="What that limit counts.")
    ] = "utf16"
    pings: Annotated[str | None, Meta(description="A pattern for text that notifies people.")] = None
    paste_len: Annotated[int, Meta(ge=0, description="Where clients cut a long paste, if they do.")] = 0

    can_edit: Annotated[bool, Meta(description="Can edit and delete: gets the live status.")] = False
    edit_interval: Annotated[float, Meta(gt=0, le=1e6, description="Seconds between edits, per chat.")] = 1.5
    typing_interval: Annotated[float, Meta(gt=0, le=1e6, description="Seconds that `typing` lasts.")] = 4.5
    buttons: Annotated[bool, Meta(description="Questions come as buttons.")] = False
    public: Annotated[bool, Meta(description="A tracker: approvals go to the owner in private.")] = False


def schema() -> dict[str, Any]:
    """The JSON Schema that `protocol/channel.schema.json` holds."""
    shape = json.schema(Manifest)["$defs"]["Manifest"]
    shape["properties"]["format"]["enum"] = list(FORMATS)
    has_owner = [{"required": ["owner"]}, {"required": ["owner_env"]}]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **shape,
        "anyOf": [{"required": ["extends"]}, {"required": ["command"], "anyOf": has_owner}],
    }
