"""The shape of a verb. This and the catalog import nothing heavy: every command and MCP server loads them."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from tieline.errors import Problem

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "path": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
}


class WrongCall(Problem):
    """The arguments could never work, whatever the state of the home."""


def parsed[Parsed](parse: Callable[[str], Parsed], argument: str) -> Parsed:
    try:
        return parse(argument)
    except Problem as problem:
        raise WrongCall(str(problem)) from None


def only_for(whom: str, applies: bool, **options: object) -> None:
    """An option that has no effect at this address is refused, so that nobody relies on it."""
    if not applies and (given := [name for name, value in options.items() if value]):
        raise WrongCall(f"`{given[0]}` is only for {whom}.")


class Param(NamedTuple):
    name: str
    help: str
    type: Literal["string", "path", "integer", "number", "boolean", "array"] = "string"
    """An array holds strings. A command makes a path absolute."""
    positional: bool = False
    required: bool = False
    default: Any = None
    choices: Sequence[str] = ()


class Verb(NamedTuple):
    name: str
    """With a subcommand, `outbox_resolve`. Its handler is the function of that name in `tieline.MODULE`."""
    module: str
    help: str
    params: Sequence[Param] = ()
    callers: Literal["owner", "agents", "guests"] = "agents"
    """The least trusted who may call it."""
    offline: bool = True
    """Works with no gateway running."""
    read_only: bool = False

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with their defaults. Raises Problem if they do not fit."""
        if not isinstance(arguments, dict):
            raise Problem(f"The arguments of `{self.name}` must be an object.")
        if unknown := arguments.keys() - {param.name for param in self.params}:
            known = ", ".join(param.name for param in self.params) or "nothing"
            raise Problem(f"`{self.name}` takes no `{min(unknown)}`. It takes: {known}.")
        return {param.name: _checked(param, arguments.get(param.name)) for param in self.params}


def _checked(param: Param, value: Any) -> Any:
    if value is None:
        if param.required:
            raise Problem(f"`{param.name}` is required.")
        return [] if param.type == "array" else param.default
    if param.type == "string" and type(value) is int:
        value = str(value)  # Ids are often given as numbers.
    if param.type == "integer" and type(value) is float and value.is_integer():
        value = int(value)  # JSON Schema counts 2.0 as one.
    is_fit = type(value) in _TYPES[param.type]
    if not is_fit or (param.type == "array" and not all(isinstance(item, str) for item in value)):
        raise Problem(f"`{param.name}` must be of type {param.type}.")
    if param.type in ("integer", "number") and not 0 <= value < 1e15:
        raise Problem(f"`{param.name}` must be a number from 0 up.")
    if param.choices and value not in param.choices:
        raise Problem(f"`{param.name}` must be one of {', '.join(param.choices)}.")
    if param.name == "address":  # Only a platform's ids have a case.
        return address.lower() if (address := value.strip()).startswith(("@", "#")) else address
    return value


class Result(NamedTuple):
    text: str
    """What a person or an agent reads."""
    data: Any = None
    """What --json prints."""
    ok: bool = True
    is_wrong_call: bool = False


def build_failure(state: str, text: str) -> Result:
    """The result of a call that was valid, and ended in `state` without doing its work."""
    return Result(text.strip(), {"state": state, "error": text.strip()}, ok=False)
