"""tieline as a user gets it: built from a clean copy of the tree, and installed outside the checkout."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest

from tests.fakes.telegram import FakeTelegram
from tests.real.cache import install_once
from tests.support import gateway as gateways
from tests.support.bridge_process import BRIDGES, manifest_of
from tests.support.bridge_roll import NAMES

ROOT = BRIDGES.parent
UV = "uv==0.14.1"
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
# Where each source folder lies in the wheel. The first that fits counts.
PLACES = {
    "core/tieline/": "tieline/",
    "protocol/tieline_protocol/": "tieline_protocol/",
    "bridges/_common/": "",
    "bridges/": "tieline/bundled/",
}
LITTER = ("bridges/telegram/.env", "bridges/telegram/__pycache__/api.pyc", "core/tieline/.mypy_cache/x")
IMPORT_A_BRIDGE = (
    "import importlib, pathlib; [importlib.import_module(p.stem) for p in pathlib.Path().glob('*.py')]"
)


def run(*command, cwd, env=None):
    result = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def tree():
    """The files that git has or would take."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def uv():
    folder = install_once(UV.replace("==", "-"), [sys.executable, "-m", "pip", "install", "-qt", ".", UV])
    return folder / "bin" / "uv"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in tree():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments, cwd=folder)
    for name in LITTER:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture(scope="module")
def wheel(uv, repository):
    """`uv build` makes the sdist, and the wheel from that."""
    run(uv, "build", "--python", sys.executable, cwd=repository)
    [wheel] = repository.glob("dist/*.whl")
    return wheel


@pytest.fixture(scope="module")
def install(uv, wheel, repository, tmp_path_factory):
    """Makes a new installation, and returns its `tieline`."""
    sources = {"wheel": str(wheel), "git": f"git+{repository.as_uri()}"}

    def install(installer, source):
        folder = tmp_path_factory.mktemp(installer) / "my tools"
        what = ["--constraint", ROOT / "constraints.txt", sources[source]]
        if installer == "pip":
            run(sys.executable, "-m", "venv", folder, cwd=folder.parent)
            run(folder / "bin/pip", "install", *what, cwd=folder)
        else:
            env = {"UV_TOOL_DIR": str(folder), "UV_TOOL_BIN_DIR": str(folder.parent / "bin")}
            run(uv, "tool", "install", "--python", sys.executable, *what, cwd=folder.parent, env=env)
            return folder.parent / "bin/tieline"
        return folder / "bin/tieline"

    return install


@pytest.fixture(scope="module", params=["pip wheel", "pip git", "uv wheel", "uv git"])
def program(request, install):
    return install(*request.param.split())


@pytest.fixture
def installed(program, gateway, monkeypatch):
    """A gateway that runs the installed program."""
    monkeypatch.setattr(gateways, "TIELINE", str(program))
    return gateway


def packages_of(program):
    [folder] = program.resolve().parents[1].glob("lib/python*/site-packages")
    return folder


def chat_through_telegram(gateway):
    gateway.arguments = ["--agent", "shell"]
    with FakeTelegram() as telegram:
        gateway.env |= telegram.env()
        gateway.start()
        telegram.wait_until_listening()
        telegram.say("echo $((6 * 7))-done")
        [question] = telegram.wait_for(lambda: [post for post in telegram.posts if post.options])
        telegram.click(question, next(iter(question.options)))
        telegram.wait_for_post("42-done")
        gateway.wait_until_delivered()
        assert gateway.stop() == 0
    shutil.rmtree(gateway.home)  # Another fake would count its messages from the start.


def test_the_wheel_holds_each_source_file_once_and_nothing_else(wheel):
    expected = []
    for name in tree():
        if source := next((source for source in PLACES if name.startswith(source)), None):
            expected.append(PLACES[source] + name.removeprefix(source))
    with zipfile.ZipFile(wheel) as archive:
        held = [name for name in archive.namelist() if ".dist-info/" not in name]
    assert sorted(held) == sorted(expected), "A new bridge needs a line in pyproject.toml."
    assert {name.partition("/")[0] for name in held} == {"tieline", "tieline_protocol", "tieline_common"}


def test_a_chat_through_telegram_and_a_second_with_nothing_left_to_compile(installed, program):
    """uv compiles nothing as it installs, so the gateway and the bridge must keep what they compile."""

    def bytecode():
        return {path: path.stat().st_mtime_ns for path in packages_of(program).rglob("*.pyc")}

    chat_through_telegram(installed)
    compiled = bytecode()
    modules = {f"{path.parts[-3]}/{path.name.partition('.')[0]}" for path in compiled}
    assert {"tieline/gateway", "tieline_protocol/kit", "telegram/updates", "telegram/_bot"} <= modules
    chat_through_telegram(installed)
    assert compiled.items() <= bytecode().items()


def test_commands_find_the_files_that_they_read(installed):
    listed = json.loads(installed.run("channels", "list", "--json").stdout)
    assert set(NAMES) <= {each["name"] for each in listed if each["state"] == "missing_env"}
    assert "channel.json" in installed.run("channels", "guide").stdout
    installed.run("channels", "new", "pager")
    installed.run("channels", "check", "pager")
    installed.run("personas", "init")
    assert "reviewer" in installed.run("personas", "list").stdout


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_bridge_imports_or_gives_a_command_that_makes_it(installer, install, uv, gateway, monkeypatch):
    program = install(installer, "wheel")
    monkeypatch.setattr(gateways, "TIELINE", str(program))

    def channel(name):
        manifest = manifest_of(name)
        env = dict.fromkeys(filter(None, [*manifest["requires_env"], manifest.get("owner_env")]), "x")
        listed = json.loads(gateway.run("channels", "list", "--json", env=env).stdout)
        return next(each for each in listed if each["name"] == name)

    path = {"PATH": f"{uv.parent}:{os.environ['PATH']}"}
    for name in sorted(NAMES, key=lambda name: name in EXTRAS):  # Those of a plain install come first.
        assert (channel(name)["state"] == "missing_package") == (name in EXTRAS), name
        if name in EXTRAS:
            advice = shlex.split(channel(name)["detail"].split("`")[1])
            assert advice[-len(EXTRAS[name]) :] == EXTRAS[name]
            run(*advice, "--constraint", ROOT / "constraints.txt", cwd=gateway.work, env=path)
            assert channel(name)["state"] != "missing_package"
        folder = packages_of(program) / "tieline/bundled" / name
        run(program.resolve().with_name("python"), "-c", IMPORT_A_BRIDGE, cwd=folder)
