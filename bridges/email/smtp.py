"""Submits mail, on a connection of its own each time."""

import contextlib
from collections.abc import AsyncIterator

import aiosmtplib
import servers

from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import scaled


@contextlib.asynccontextmanager
async def connect() -> AsyncIterator[aiosmtplib.SMTP]:
    """Logged in. Unless the caller says otherwise, a failure means that nothing was sent."""
    server = servers.Server.of("smtp")
    client = aiosmtplib.SMTP(
        hostname=server.host,
        port=server.port,
        use_tls=server.starts_with_tls,
        start_tls=False,
        tls_context=servers.tls(),
        local_hostname="localhost",  # Or the machine's name would be looked up, and shown in each mail.
        timeout=scaled(30),
    )
    try:
        await client.connect()
        await client.ehlo()
        if server.needs_starttls(client.supports_extension("starttls")):
            await client.starttls()
            await client.ehlo()
        if client.supports_extension("auth"):
            await client.login(*servers.login())
        yield client
    except aiosmtplib.SMTPResponseException as error:
        answer = f"{error.code} {error.message}"
        if error.code < 500:
            raise BridgeError("retry", f"{server.host} says {answer}") from None
        if isinstance(error, aiosmtplib.SMTPAuthenticationError):
            raise server.bad_login(answer) from None
        raise BridgeError("refused", f"{server.host} says {answer}") from None
    except OSError as error:
        raise server.unreachable(error) from None
    except aiosmtplib.SMTPException as error:
        raise BridgeError("refused", f"{server.host}: {error}") from None
    finally:
        if client.protocol and client.is_connected:
            client.protocol.write(b"QUIT\r\n")  # Its answer could change nothing.
        client.close()


async def submit(sender: str, recipient: str, mail: bytes) -> None:
    async with connect() as client:
        limit = client.esmtp_extensions.get("size", "")
        if limit.isdecimal() and 0 < int(limit) < len(mail):
            raise BridgeError("too_long", f"the mail server takes at most {int(limit):,} bytes")
        await client.mail(sender)
        await client.rcpt(recipient)
        try:
            await client.data(mail, timeout=scaled(100))
        except OSError as error:
            raise BridgeError("unknown", f"the mail server did not confirm the mail: {error}") from None
