"""Markdown files that open with YAML settings, read as people type them.

Every value is read as text, so `no`, `010` and `1.10` stay what they look like.
"""

import json
import re
import textwrap
from collections.abc import Collection, Hashable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from tieline import userfiles
from tieline.errors import Problem

_LONGEST_HEAD = 32_000
_RULE = r"(?:-{3,}|[—–]-*)[^\S\n]*"
_OPENING = re.compile(rf"\s*{_RULE}\n")
_CLOSING = re.compile(rf"^(?:{_RULE}|\.\.\.[^\S\n]*)$", re.MULTILINE)
_TITLE = re.compile(r"(?:\s*+(?:#[^\n]*+\n|<!--(?>.*?-->)))++", re.DOTALL)
_INDENT = re.compile(r"^[^\S\n]+", re.MULTILINE)
_KEY = re.compile(r"^([A-Za-z_-]+) *:[^\S\n]*", re.MULTILINE)
# A setting in any notation: `Tools: none`, `- **tools:** none`, `tools = "none"`.
_SETTING_LINE = re.compile(r"[\s>*`-]*+([A-Za-z][A-Za-z_-]*+)[\s*`]*+[:=](?:\*\*)?(.*)")
_NOT_PROSE = re.compile(r"\s*+(?:#|```|~~~|\W*+$)")
_BLOCK = re.compile(rf"^[^\S\n]*{_RULE}\n\s*([A-Za-z_-]+) *:(?s:.*?)\n[^\S\n]*{_RULE}$", re.MULTILINE)
_CURLY = re.compile(r"(?<=: )[“‘]([^“‘\n]*)[”’] *$", re.MULTILINE)
# YAML would refuse these values, or take them for comments: `@lead`, `#status`, `*/5 * * * *`.
_SIGILS = re.compile(
    r"^((?:persona|report_to|room|cron): | *- +(?=[*@]))((?:[@*]|#\w).*?)( # .*)?$", re.MULTILINE
)
_ROOM_LIST = re.compile(r"^(room: )\[(?=[^\]\n]*#\w)([^\]\"'\n]*)\]( +#.*| *)$", re.MULTILINE)
_PROSE = re.compile(
    r"^( *(?:description|role): )(?![\"'|>])(?=[@*`\[!&]|.*(?:: |:$| #\w))(.*)()$", re.MULTILINE
)
_HASH_TEXT = re.compile(r"[ \t]*#[^\s#]\S*(?:[ \t]++(?!#\s)\S+)*")
_PROSE_KEYS = ("name", "role", "description")
"""Keys that also begin ordinary sentences, as in "Role: reviewer"."""
_CRITICAL_KEYS = ("tools", "approvals", "cron")
"""Keys that are looked for in all of a file that has no front matter, and not only at its top."""
_HASH_TEXT_KEYS = ("room", "inputs", "description", "role")
_HASH_AMBIGUOUS_KEYS = ("env", "cwd", "agent")


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read[T: Struct](path: Path, kind: type[T], *, lists: tuple[str, ...] = ()) -> tuple[T, str]:
    """The settings and the body. For a key in `lists`, one value stands for a list of one."""
    data, body = split(path, kind.__struct_fields__)
    data = {key: [value] if key in lists and isinstance(value, str) else value for key, value in data.items()}
    if unknown := [key for key in data if key not in kind.__struct_fields__]:
        known = kind.__struct_fields__
        hint = userfiles.did_you_mean(unknown[0], known) or f" The keys are: {', '.join(known)}."
        raise Problem(f"{path}: unknown key `{unknown[0]}`.{hint}")
    return userfiles.convert(data, kind, path), body


def split(path: Path, keys: tuple[str, ...] = ()) -> tuple[dict[str, Any], str]:
    """The settings and the body. Raises Problem if one of `keys` is set where it would have no effect."""
    if path.exists() and not path.is_file():  # Opening a named pipe would block.
        raise Problem(f"{path} is not a regular file.")
    text = userfiles.read_text(path)
    if "\0" in text:
        raise Problem(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    if not (opening := _OPENING.match(text) or _find_opening_below_title(text, keys)):
        strays = [*_KEY.findall(text), *(_normalize_key(key) for key in _BLOCK.findall(text[:_LONGEST_HEAD]))]
        if stray := next((key for key in strays if key in keys), None):
            raise _build_misplaced_error(path, stray)
        _reject_misplaced_settings(path, text, keys, _CRITICAL_KEYS)
        return {}, text.strip()
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Problem(f"{path}: the settings need a line of --- after them.")
    if closing.start() > _LONGEST_HEAD:
        raise Problem(f"{path}: the settings are longer than {_LONGEST_HEAD:,} characters.")
    head = "\n" * text.count("\n", 0, opening.end()) + text[opening.end() : closing.start()]
    body = text[closing.end() :].strip()
    _reject_misplaced_settings(path, body, keys)
    return _parse(head, path), body


def _find_opening_below_title(text: str, keys: Collection[str]) -> re.Match[str] | None:
    """The --- below leading headings and comments, if one of `keys` follows it. Otherwise it is a rule."""
    if (title := _TITLE.match(text)) and (opening := _OPENING.match(text, title.end())):
        lines = (line.partition("#")[0].strip() for line in text[opening.end() :].split("\n"))
        if (key := _KEY.match(next(filter(None, lines), ""))) and _normalize_key(key[1]) in keys:
            return opening
    return None


def _reject_misplaced_settings(
    path: Path, text: str, keys: Collection[str], critical_keys: Collection[str] = ()
) -> None:
    """Raise Problem for a line that sets one of `keys` above the prose, or one of `critical_keys` in it."""
    is_above_prose = True
    for line in text.split("\n"):
        if setting := _SETTING_LINE.match(line):
            key, words = _normalize_key(setting[1]), setting[2].partition(" # ")[0].split()
            has_value = len(words) == 1 or (key == "cron" and "*" in setting[2])
            is_checked = key in critical_keys or (is_above_prose and key not in _PROSE_KEYS)
            if key in keys and has_value and is_checked:
                raise _build_misplaced_error(path, setting[1])
            is_above_prose &= key in keys
        elif not _NOT_PROSE.match(line):
            is_above_prose = False


def _build_misplaced_error(path: Path, key: str) -> Problem:
    return Problem(
        f"{path}: settings such as `{key}` go at the very top, as `key: value` between two lines of ---. "
        "If that line is part of the text, reword it."
    )


@lru_cache(maxsize=256)
def _parse(head: str, path: Path) -> dict[str, Any]:
    try:
        data = _load_yaml(_tidy(head)) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Problem(f"{path}: line {line}: {error.problem}. Odd text needs quotes around it.") from None
    except yaml.YAMLError, RecursionError, ValueError:
        raise Problem(f"{path}: the settings are not valid YAML.") from None
    if not isinstance(data, dict):
        raise Problem(f"{path}: write each setting as `key: value`.")
    return {key: value for key, value in data.items() if value not in ("", "null")}


def _load_yaml(source: str) -> Any:
    loader = _Loader(source)
    root = loader.get_single_node()
    if isinstance(root, yaml.MappingNode):
        visited: set[yaml.Node] = set()
        for key, value in root.value:
            for scalar in _find_scalars(value, visited):
                _restore_text(scalar, str(key.value), source)
    return root and loader.construct_document(root)


def _find_scalars(node: yaml.Node, visited: set[yaml.Node]) -> Iterator[yaml.ScalarNode]:
    """The values below `node`, each once however many aliases refer to it."""
    if node in visited:
        return
    visited.add(node)
    if isinstance(node, yaml.ScalarNode):
        yield node
    else:
        for child in node.value:
            yield from _find_scalars(child[1] if isinstance(node, yaml.MappingNode) else child, visited)


def _restore_text(node: yaml.ScalarNode, key: str, source: str) -> None:
    """Put back, or reject, the part of a value of the setting `key` that YAML reads as syntax."""

    def build_error(problem: str) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)

    if re.search("[\0\ud800-\udfff]", node.value):
        raise build_error(f"`{key}` has a NUL or surrogate character")
    written = source[node.start_mark.index : node.end_mark.index]
    anchor = re.match(r"&([\w-]+)", written)
    if re.match("![^!]", written) or (anchor and f"*{anchor[1]}" not in source):
        raise build_error(f"a value of `{key}` begins with {written[0]}")
    if node.style:
        return
    if hash_text := _HASH_TEXT.match(source, node.end_mark.index):
        if key in _HASH_TEXT_KEYS or (key == "env" and not node.value):
            node.value = (node.value + hash_text[0]).strip()
        elif key in _HASH_AMBIGUOUS_KEYS and node.value:
            raise build_error(f"in `{key}`, # could be text or a comment. A comment needs a space after #")
    elif key == "room" and not node.value and re.match(r"\s+#\w", source[node.end_mark.index :]):
        raise build_error("write each room as a list item, such as `- #alerts`")


def _normalize_key(key: str) -> str:
    return key.lower().replace("-", "_")


def _tidy(head: str) -> str:
    head = _INDENT.sub(lambda indent: " " * len(indent[0].expandtabs(2)), head)
    head = _KEY.sub(lambda key: f"{_normalize_key(key[1])}: ", textwrap.dedent(head))
    head = _CURLY.sub(lambda value: _quoted(value[1]), head)
    for pattern in (_ROOM_LIST, _SIGILS, _PROSE):
        head = pattern.sub(lambda line: line[1] + _quoted(line[2].strip()), head)
    return head


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
