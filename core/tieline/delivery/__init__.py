"""The way out: the outbox, the rules for sending, and the live status message."""
