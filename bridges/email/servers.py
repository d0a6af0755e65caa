"""Where the IMAP and SMTP servers are, and how each is secured."""

import os
import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

from tieline_common import http, settings
from tieline_protocol.errors import BridgeError

_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}
_STARTTLS_PORTS = (143, 587, 25)


class Server(NamedTuple):
    variable: str
    host: str
    port: int
    starts_with_tls: bool

    @classmethod
    def of(cls, protocol: str) -> Server:
        """From `HOST`, `HOST:PORT`, or either behind `imaps://` for TLS or `imap://` for STARTTLS."""
        variable = f"EMAIL_{protocol.upper()}_SERVER"
        value = settings.text(variable)
        try:
            url = urlsplit(value if "://" in value else f"//{value}")
            scheme = url.scheme or (protocol if url.port in _STARTTLS_PORTS else f"{protocol}s")
            if url.hostname and not url.username and scheme in (protocol, f"{protocol}s"):
                return cls(variable, url.hostname, url.port or _PORTS[scheme], scheme != protocol)
        except ValueError:
            pass
        raise BridgeError(
            "refused", f"{variable} must be a host such as {protocol}.example.org, or HOST:PORT"
        )

    def needs_starttls(self, is_offered: bool) -> bool:
        if not (self.starts_with_tls or is_offered or http.LOOPBACK.fullmatch(self.host)):
            raise BridgeError(
                "refused", f"{self.host} offers no TLS on port {self.port}: see {self.variable}"
            )
        return is_offered and not self.starts_with_tls

    def unreachable(self, error: Exception) -> BridgeError:
        advice = ". For a certificate of your own, set EMAIL_CA_FILE" if "CERTIFICATE" in str(error) else ""
        return BridgeError(
            "retry", f"cannot reach {self.host}:{self.port} ({self.variable}): {error}{advice}"
        )

    def bad_login(self, answer: object) -> BridgeError:
        return BridgeError(
            "auth",
            f"{self.host} refused the login: {answer}. Check EMAIL_PASSWORD (most providers want an app "
            "password), and set EMAIL_USER if the login is not EMAIL_ADDRESS.",
        )


def login() -> tuple[str, str]:
    return settings.text("EMAIL_USER") or settings.text("EMAIL_ADDRESS"), os.environ["EMAIL_PASSWORD"]


def tls() -> ssl.SSLContext:
    context = http.tls()
    if path := os.environ.get("EMAIL_CA_FILE"):
        try:
            context.load_verify_locations(os.path.expanduser(path))
        except OSError as error:
            raise BridgeError("refused", f"EMAIL_CA_FILE is not a file of certificates: {error}") from None
    return context
