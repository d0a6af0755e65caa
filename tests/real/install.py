"""Debian's packages for the tests of real servers: one apt at a time, and no system service started."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache"
_LOCK = Path("/run/lock/tieline-tests-apt.lock")  # The machine's, since every checkout shares one apt.
_POLICY = Path("/usr/sbin/policy-rc.d")
_SERVICES = Path("/etc/init.d")


def apt_install(*packages):
    """Install those that are missing. Nothing is removed, and no service starts, now or at boot."""
    if _are_installed(packages):
        return
    with _apt_lock(), _services_held():
        if not _are_installed(packages):
            _apt("update")
            _apt("install", "--no-install-recommends", "--no-remove", *packages)


def apt_unpack(package, suite=None):
    """The root of a package's files, under the cache: for one that conflicts, or is from another `suite`."""
    root = CACHE / "debs" / package
    with _apt_lock():
        if not root.exists():
            draft = root.with_name(f"{package}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            options = _only_from(suite, draft / "apt") if suite else []
            _apt(*options, "update")
            _apt(*options, "download", f"{package}/{suite}" if suite else package, cwd=draft)
            shutil.rmtree(draft / "apt", ignore_errors=True)
            [archive] = draft.glob("*.deb")
            subprocess.run(["dpkg", "--extract", archive, draft], check=True)
            archive.unlink()
            draft.rename(root)
    return root


def _only_from(suite, folder):
    """Options for an apt with lists of its own, from the machine's Debian mirror."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.check_output(query, text=True).split()[0]
    (folder / "partial").mkdir(parents=True)
    (sources := folder.parent / "suite.list").write_text(f"deb {mirror} {suite} main\n")
    paths = {"Etc::SourceList": sources, "Etc::SourceParts": "-", "State::Lists": folder, "Cache": folder}
    return [f"--option=Dir::{name}={path}" for name, path in paths.items()]


def _are_installed(packages):
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ", *packages]
    result = subprocess.run(query, capture_output=True, text=True)
    return result.returncode == 0 and set(result.stdout.split()) == {"installed"}


def _apt(*arguments, cwd=None):
    command = ["apt-get", "-qy", "-o", "DPkg::Lock::Timeout=600", *arguments]
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, check=True)


@contextlib.contextmanager
def _apt_lock():
    assert shutil.which("apt-get") and os.geteuid() == 0, "These tests need Debian, and root to use apt."
    with _LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _services_held():
    """A package asks the policy before it starts its service, and status 101 forbids it."""
    before, is_ours = set(_SERVICES.glob("*")), not _POLICY.exists()
    if is_ours:
        _POLICY.write_text("#!/bin/sh\nexit 101\n")
        _POLICY.chmod(0o755)
    try:
        verdict = subprocess.run([_POLICY, "dovecot", "start"]).returncode
        assert verdict == 101, f"{_POLICY} would let a package start its service."
        yield
    finally:
        if is_ours:
            _POLICY.unlink()
        for service in set(_SERVICES.glob("*")) - before:
            subprocess.run(["update-rc.d", service.name, "disable"], check=True)
