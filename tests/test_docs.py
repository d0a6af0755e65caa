"""The examples in the docs work, and their links lead somewhere. docs/contributing.md has the rules."""

import ast
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.gateway import TIELINE
from tests.support.manual import PAGES, ROOT, name_of, options_of, spans_of, subcommands_of, tokens_of
from tests.support.puppets import PATIENCE
from tieline.channels import folder as folders
from tieline.cli import main
from tieline.crew import frontmatter, workflow
from tieline.crew.roster import Roster
from tieline.crew.shelves import Shelf
from tieline.home import Home
from tieline.settings import Config, read_env_file, read_settings
from tieline_protocol.framing import decode

NOT_RUN = re.compile(r"<!-- not run: \S.* -->")
# All that an example can start, so that one which lacks its marker installs nothing and reaches no host.
PROGRAMS = ("cat", "cp", "grep", "head", "mkdir", "sh", "tail", "touch")
INSTALL_BY_NAME = re.compile(
    r"""(?:\b(?:pip3?|pipx|uv tool) install|\buvx)(?: -\S+)* ["']?tieline\b(?![-/]|\S* @)"""
)
USER_FILES = {
    "tieline.toml": '# Mine\napprovals = "ask"\n',
    ".env": "MY_SETTING=1\n",
    "personas/PERSONA.md": "My instructions.\n",
    "channels/shell/channel.json": '{"command": ["true"], "owner": 1, "enabled": false}\n',
}
COPY_INSTRUCTION = re.compile(r"(?i)\bcopy\b[^.]*\b(?:to|into) (?:the home|`channels/`|`~/\.tieline)")
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


class Example(NamedTuple):
    page: Path
    line: int
    kind: str
    text: str
    runs: bool


def examples_of(page):
    tokens = tokens_of(page)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence":
            is_marked = before and NOT_RUN.fullmatch(before.content.strip())
            yield Example(page, token.map[0] + 1, kind_of(token), token.content, not is_marked)


def kind_of(fence):
    lines = [line for line in fence.content.splitlines() if line and not line.startswith("#")]
    shapes = {"wire": r"[→←] ", "dotenv": r"(export )?[A-Z][A-Z0-9_]*=\S*( +#.*)?$", "text": r"https://\S+$"}
    if fence.info in ("", "sh"):
        for kind, shape in shapes.items():
            if all(re.match(shape, line) for line in lines):
                return kind
    return {"bash": "sh", "shell": "sh"}.get(fence.info, fence.info)


EXAMPLES = [example for page in PAGES for example in examples_of(page)]
COPY_STEPS = [each for each in EXAMPLES if each.runs and each.text.startswith("cp ")]


def each_example(*kinds, only_those_that_run=True):
    chosen = [each for each in EXAMPLES if each.kind in kinds and (each.runs or not only_those_that_run)]
    return pytest.mark.parametrize("example", chosen, ids=lambda each: f"{name_of(each.page)}:{each.line}")


def commands_in(example):
    if example.kind == "sh":
        return example.text
    return "".join(line[2:] for line in example.text.splitlines(keepends=True) if line.startswith("$ "))


def check_call(call):
    """The command that `tieline ...` names exists, and has those options."""
    command, words = main, call.split()[1:]
    while words[:1] == ["--home"]:
        words = words[2:]
    while words and subcommands_of(command) and re.fullmatch("[a-z]+", words[0]):
        assert words[0] in subcommands_of(command), call
        command = subcommands_of(command)[words.pop(0)]
    default = subcommands_of(command).get("chat" if command is main else "list", command)
    known = {flag for each in (command, default) for option in options_of(each) for flag in option.opts}
    assert set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", " ".join(words))) <= known | {"-h", "--help"}, call


def test_every_example_is_of_a_kind_that_is_checked_or_says_why_not():
    kinds = ("sh", "console", "toml", "dotenv", "json", "markdown", "python", "wire", "text")
    assert [f"{name_of(e.page)}:{e.line}" for e in EXAMPLES if e.runs and e.kind not in kinds] == []


def run_example(example, gateway):
    """Run it in a directory that has a clone's examples."""
    programs = Path(tempfile.mkdtemp(dir=gateway.home.parent))
    for path in (TIELINE, *map(shutil.which, PROGRAMS)):
        (programs / Path(path).name).symlink_to(path)
    for name in ("docs/examples", "protocol/examples"):
        shutil.copytree(ROOT / name, gateway.work / name, dirs_exist_ok=True)
    return subprocess.run(
        [shutil.which("bash"), "-euo", "pipefail", "-c", commands_in(example)],
        cwd=gateway.work,
        env=gateway.env | {"PATH": str(programs)},
        input="",
        capture_output=True,
        text=True,
        timeout=PATIENCE * 2,
    )


def read_files(directory, names):
    return {name: (directory / name).read_text() for name in names}


@each_example("sh", "console")
def test_a_shell_example_runs_and_keeps_the_users_files(example, gateway):
    for name, text in USER_FILES.items():
        gateway.write(name, text)
    gateway.start()
    result = run_example(example, gateway)
    # With -n, some versions of cp exit with 1 when they keep a file.
    assert result.returncode in ((0, 1) if example in COPY_STEPS else (0,)), result.stdout + result.stderr
    assert read_files(gateway.home, USER_FILES) == USER_FILES
    if example.kind == "console":
        shown = [line for line in example.text.splitlines() if not line.startswith("$ ")]
        assert result.stdout.splitlines() == shown


@pytest.mark.parametrize("example", COPY_STEPS, ids=lambda each: name_of(each.page))
def test_a_documented_copy_adds_files_and_replaces_none(example, gateway):
    gateway.run("channels")  # Creates the home's directories.
    existing = set(gateway.home.rglob("*"))
    assert run_example(example, gateway).returncode == 0
    copied = [path for path in set(gateway.home.rglob("*")) - existing if path.is_file()]
    assert copied and gateway.home / "tieline.toml" not in copied
    for path in copied:
        path.write_text("Mine.")
    run_example(example, gateway)
    assert {path.read_text() for path in copied} == {"Mine."}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("personas init", "personas/developer/PERSONA.md"),
        ("personas init lead", "personas/lead/persona.md"),
        ("personas init api --project .", "../work/.tieline/personas/api/PERSONA.md"),
        ("channels new pager", "channels/pager/bridge.py"),
        ("channels new work --from slack", "channels/work/SKILL.md"),
    ],
)
def test_a_command_that_creates_files_replaces_none(gateway, command, name):
    gateway.write(name, "Mine.")
    assert "exists already" in gateway.run(*command.split(), check=False).stderr
    assert (gateway.home / name).read_text() == "Mine."


@each_page
def test_a_copy_into_the_home_is_given_as_a_command(page):
    """A command is tested, and a sentence leaves it to the reader whether files are replaced."""
    assert not COPY_INSTRUCTION.findall(" ".join(page.read_text().split()))


@each_example("sh", "console", only_those_that_run=False)
def test_a_shell_example_parses_and_calls_tieline_rightly(example):
    script = commands_in(example).replace("\\\n", " ")
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    unquoted = re.sub(r"""'[^'\n]*'|"[^"\n]*"|#.*""", "_", script)
    for call in re.findall(r"(?:^|[|;&] *)(tieline\b[^|;&>\n]*)", unquoted, re.MULTILINE):
        check_call(call)


@each_example("toml")
def test_settings_load(example, tmp_path):
    (home := Home(tmp_path)).settings.write_text(example.text)
    read_settings(home)


@each_example("dotenv")
def test_variables_load_and_a_bridges_are_its_own(example, tmp_path):
    (home := Home(tmp_path)).env.write_text(example.text)
    assert (variables := read_env_file(home))
    if example.page.parent.parent == folders.BUNDLED:
        assert folders.load(example.page.parent, variables).variables == variables


@each_example("json")
def test_json_parses_and_a_manifest_loads(example, tmp_path):
    data = json.loads(example.text)
    if isinstance(data, dict) and data.keys() & {"command", "extends"}:
        (path := tmp_path / "pager").mkdir()
        (path / folders.MANIFEST).write_text(example.text)
        (path / "bridge.py").touch()
        folder = folders.load(path, {})
        assert folder.state != "invalid" and "unknown key" not in folder.detail, folder.detail


@each_example("markdown")
def test_a_persona_or_a_workflow_loads(example, tmp_path):
    home = Home(shutil.copytree(ROOT / "docs/examples/crew", tmp_path / "home"))
    is_workflow = re.search(r"^(persona|cron|room):", example.text, re.MULTILINE)
    path = home.workflows / "example/WORKFLOW.md" if is_workflow else home.personas / "example/PERSONA.md"
    path.parent.mkdir()
    path.write_text(example.text)
    if is_workflow:
        assert workflow.read(path).name == "example"
    else:
        assert path in Roster(Config(home), [Shelf(home.root)], []).member("example").files


@each_example("python")
def test_python_compiles_and_its_imports_and_definitions_run(example):
    module = ast.parse(example.text)
    compile(module, example.page, "exec")
    module.body = [statement for statement in module.body if not isinstance(statement, ast.Expr)]
    exec(compile(module, example.page, "exec"), {})


@each_example("wire")
def test_lines_of_the_protocol_decode(example):
    for line in example.text.splitlines():
        for message in re.split(r" +or +(?=\{)", line[2:]):
            assert isinstance(decoded := decode(message.encode()), dict), line
            assert decoded.keys() & ({"op"} if line[0] == "←" else {"event", "ok"}), line


@pytest.mark.parametrize("page", [page for page in PAGES if page.name == "SKILL.md"], ids=name_of)
def test_a_skill_has_a_description(page):
    assert frontmatter.split(page)[0]["description"]


@each_page
def test_commands_named_in_the_text_exist(page):
    for span in spans_of(page):
        if span.type == "code_inline" and re.match("tieline [a-z-]", span.content):
            check_call(span.content)


@each_page
def test_nobody_is_told_to_install_tieline_by_name(page):
    """That name on a package index is not this project."""
    assert not INSTALL_BY_NAME.findall(page.read_text())


@each_page
def test_relative_links_resolve(page):
    for span in spans_of(page):
        link = urlsplit(span.attrs.get("href") or span.attrs.get("src") or "https:")
        if not link.scheme:
            target = Path(os.path.normpath(page.parent / unquote(link.path))) if link.path else page
            assert target.exists() and target.is_relative_to(ROOT), link.path
            assert not link.fragment or link.fragment in anchors_of(target), link.geturl()


def anchors_of(page):
    tokens = tokens_of(page)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
