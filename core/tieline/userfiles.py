"""The files that users edit, read with errors that name the file, the key and the reason."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from tieline.errors import Problem

_LARGEST = 1 << 20
_IN_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in square brackets",
    "object": "keys, each with its value",
}


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST:
            raise Problem(f"{path} is larger than 1 MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Problem(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise Problem(f"{path} cannot be read: {error.strerror}.") from None


def write_text(path: Path, text: str, *, keep_mode: bool = False) -> None:
    """Replace the file in one step, with mode 600 unless `keep_mode`. A link to it stays a link."""
    import tempfile

    target = path.resolve()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(prefix=".draft-", dir=target.parent)
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                if keep_mode and target.exists():
                    os.fchmod(descriptor, target.stat().st_mode & 0o777)
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise Problem(f"{path} cannot be written: {error.strerror}.") from None


def convert[T](data: Any, kind: type[T], path: Path) -> T:
    """A key that is null counts as left out."""
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Problem(f"{path}: {_fault(data, kind, error)}") from None


def _fault(data: Any, kind: Any, error: Exception, keys: tuple[str, ...] = ()) -> str:
    """Goes down to the value at fault, since msgspec does not name the keys of a dict."""
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    for key, inner in _members(data, kind):
        try:
            msgspec.convert(data[key], inner, strict=False)
        except msgspec.ValidationError as deeper:
            return _fault(data[key], inner, deeper, (*keys, str(key)))
    reason, _, within = str(error).partition(" - at `$")
    if get_origin(kind) is Literal:
        reason = f"{data!r} is not one of {', '.join(sorted(get_args(kind)))}"
    elif wanted := re.match(r"Expected `(\w+)[^`]*`, got", reason):
        reason += f". Write {_IN_WORDS.get(wanted[1], 'that')}"
    return f"{'.'.join(keys)}{within.removesuffix('`')}: {reason}.".removeprefix(": ")


def _members(data: Any, kind: Any) -> list[tuple[Any, Any]]:
    """Each key of `data` that `kind` knows, with its type."""
    if not isinstance(data, dict):
        return []
    if get_origin(kind) is dict:
        return [(key, get_args(kind)[1]) for key in data]
    is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    fields = msgspec.structs.fields(kind) if is_struct else ()
    return [(field.encode_name, field.type) for field in fields if field.encode_name in data]


def lookalike(text: str) -> str:
    """Names what a word processor or a web page puts in place of a quote or a space."""
    if found := re.search("[“”‘’\u00a0\u200b]", text):
        import unicodedata

        return f" It has a {unicodedata.name(found[0]).lower()}: type the plain character in its place."
    return ""


def unknown_keys(data: Any, parsed: Any, within: str = "", top: Iterable[str] = ()) -> Iterator[str]:
    """Describe each key of `data` that `convert` passed over to make `parsed`."""
    if not isinstance(data, dict):
        return
    known = msgspec.structs.asdict(parsed) if isinstance(parsed, msgspec.Struct) else parsed
    for key, value in data.items():
        if key in known:
            yield from unknown_keys(value, known[key], f"{within}{key}.", top if within else known)
        elif (name := str(key).lower()) in top:
            yield f"unknown key `{within}{key}`. `{name}` belongs at the top of the file, above any table."
        elif key != "$schema":
            yield f"unknown key `{within}{key}`.{did_you_mean(str(key), known)}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(word.strip().lower(), list(known), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def split_ids(value: object) -> list[str]:
    """Ids as people list them: one, a list, or with commas."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [part.strip() for item in items for part in re.split("[,;]", str(item)) if part.strip()]
