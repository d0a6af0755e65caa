"""The bridge protocol: `framing`, the `events` and `ops` on the wire, and the bridge `kit`.

Only the standard library is imported here, so a bridge pays for nothing that it does not use.
"""

VERSION = 1
