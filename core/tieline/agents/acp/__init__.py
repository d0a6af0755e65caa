"""The driver for the Agent Client Protocol, version 1."""

from tieline.agents.acp.process import Process

__all__ = ["Process"]
