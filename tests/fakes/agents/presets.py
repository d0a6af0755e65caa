"""Runs a gateway's fake agent under a preset."""

import shlex

from tieline.agents.presets import PRESETS


def install_as_preset(gateway, preset):
    """Put `gateway.agent` on the gateway's PATH, as the program of `preset`."""
    (bin_directory := gateway.home.parent / "bin").mkdir(exist_ok=True)
    program = bin_directory / PRESETS[preset].command[0]
    program.write_text(f"#!/bin/sh\nexec {shlex.join(gateway.agent.command)}\n")
    program.chmod(0o755)
    gateway.env["PATH"] = f"{bin_directory}:{gateway.env['PATH']}"
