"""Every verb, by name."""

from tieline.verbs.catalog import channels, crew, health, messages

VERBS = {verb.name: verb for module in (messages, channels, crew, health) for verb in module.VERBS}
