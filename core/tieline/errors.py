"""The one exception whose text is meant for the owner."""


class Problem(Exception):
    """Something went wrong. The text names the cause and, where there is one, the next step."""
