"""The Unix socket through which commands, agents' tools and the terminal reach the gateway."""
