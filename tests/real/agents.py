"""Real agents: installed at pinned versions, and set up in an empty HOME to use the scripted model.

None of the settings here makes an agent ask. That is the presets' job, and under test.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.real.cache import conda_bin, install_once
from tieline.agents.presets import PRESETS

NODE = 26
PACKAGES = {
    "opencode": "opencode-ai@1.19.6",
    "claude": PRESETS["claude"].package,
    "codex": PRESETS["codex"].package,
    "gemini": "@google/gemini-cli@0.72.0",
    "qwen": "@qwen-code/qwen-code@0.35.1",
    "pi": "@earendil-works/pi-coding-agent@1.12.0",
}
PYTHON = "3.14"  # Neither of PYTHON_PACKAGES has a release for Python 3.15.
PYTHON_PACKAGES = {
    "acp:vibe-acp": "mistral-vibe==3.0.2",
    "acp:fast-agent-acp --shell": "fast-agent-mcp==0.10.48",
}
"""ACP agents that have no preset, keyed by their `--agent` value."""
KEY = "dummy-key"


def node_bin():
    """A folder with Node.js: the machine's if it is the pinned major version, else conda-forge's."""
    node = shutil.which("node")
    if node and subprocess.check_output([node, "--version"], text=True).startswith(f"v{NODE}."):
        return Path(node).resolve().parent
    return conda_bin(f"nodejs={NODE}")


def install_python_package(requirement):
    """Install `requirement` into a virtual environment of its own, and return its `bin` directory."""
    python = (conda_bin(f"python={PYTHON}") / "python").resolve()
    command = ["sh", "-c", '"$0" -m venv . && bin/python -m pip install --quiet "$1"', python, requirement]
    return install_once(f"agents/{requirement.replace('==', '@')}", command) / "bin"


def agent_bin(name):
    if name in PYTHON_PACKAGES:
        return install_python_package(PYTHON_PACKAGES[name])
    package = PACKAGES[name]
    env = {**os.environ, "PATH": f"{node_bin()}:{os.environ['PATH']}"}
    command = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "--no-package-lock", package]
    return install_once(f"agents/{package.rpartition('/')[2]}", command, env) / "node_modules" / ".bin"


def environment(name, home, url):
    """The whole environment in which the preset `name` runs against the model at `url`."""
    variables, files = _RECIPES[name](url)
    home.mkdir(parents=True, exist_ok=True)
    for relative, content in files.items():
        (home / relative).parent.mkdir(parents=True, exist_ok=True)
        (home / relative).write_text(content if isinstance(content, str) else json.dumps(content))
    path = f"{agent_bin(name)}:{node_bin()}:/usr/bin:/bin"
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "npm_config_offline": "true", **variables}


def _opencode(url):
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
    model = {
        "tool_call": True,
        "cost": {"input": 1000, "output": 1000},
        "limit": {"context": 99000, "output": 999},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
        "models": {"m": model, "other": model},
    }
    config = {
        "model": "mock/m",
        "small_model": "mock/m",
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["mock"],
        "provider": {"mock": provider},
    }
    return {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}, {
        ".config/opencode/opencode.json": config
    }


def _claude(url):
    switches = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, **dict.fromkeys(switches, "1")}, {}


def _codex(url):
    config = f"""
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
    return {"MOCK_KEY": KEY}, {".codex/config.toml": config}


def _gemini_settings(login):
    return {
        "security": {"auth": {"selectedType": login}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "telemetry": {"enabled": False},
    }


def _gemini(url):
    variables = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-flash"}
    return variables, {".gemini/settings.json": _gemini_settings("gemini-api-key")}


def _qwen(url):
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "m"}
    return variables, {".qwen/settings.json": _gemini_settings("openai")}


def _pi(url):
    cost = {"input": 1000, "output": 1000, "cacheRead": 0, "cacheWrite": 0}
    models = [{"id": name, "cost": cost, "input": ["text", "image"]} for name in ("m", "other")]
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": models}
    files = {
        ".pi/agent/models.json": {"providers": {"mock": provider}},
        ".pi/agent/settings.json": {"defaultProvider": "mock", "defaultModel": "m"},
    }
    return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}, files


def _vibe(url):
    config = f"""
active_model = "m"
enable_telemetry = false
enable_auto_update = false
enable_update_checks = false
[[providers]]
name = "mock"
api_base = "{url}/v1"
api_key_env_var = "MOCK_KEY"
api_style = "openai"
backend = "generic"
[[models]]
name = "m"
provider = "mock"
alias = "m"
"""
    return {"MOCK_KEY": KEY}, {".vibe/config.toml": config}


def _fast_agent(url):
    return {"FAST_AGENT_MODEL": "generic.m", "GENERIC_BASE_URL": f"{url}/v1", "GENERIC_API_KEY": KEY}, {}


_RECIPES = {
    "acp:vibe-acp": _vibe,
    "acp:fast-agent-acp --shell": _fast_agent,
    "opencode": _opencode,
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "qwen": _qwen,
    "pi": _pi,
}
