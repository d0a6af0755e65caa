"""Recognizes a private key by a file's content."""

import re

# Each pattern begins with a literal, so that a search of a large file is fast.
_TEXT_FORMATS = tuple(
    re.compile(pattern, re.DOTALL)
    for pattern in (
        # PEM, OpenSSH, PGP and SSH2. A body must follow, since source code often has the header alone.
        rb"PRIVATE KEY(?: BLOCK)? ?----.{0,400}?[A-Za-z0-9+/]{40}",
        # The same in base64, as in a kubeconfig: "PRIVATE KEY--" at each alignment.
        rb"UFJJVkFURSBLRVkt",
        rb"SSVZBVEUgS0VZLS",
        rb"UklWQVRFIEtFWS0t",
        rb"b3BlbnNzaC1rZXktdjE",  # OpenSSH with no header.
        rb"PuTTY-User-Key-File-\d+: \S+\s",
        rb"AGE-SECRET-KEY-(?:PQ-)?1[0-9A-Z]{58}",
        rb"PrivateKey ?= ?[A-Za-z0-9+/]{43}=",  # WireGuard.
        rb"untrusted comment: [^\n]{0,40}secret key",  # minisign and signify.
    )
)
_JWK_EXPONENT = re.compile(rb'"d"\s*:\s*"[\w-]{40}')
_BINARY_FORMATS = re.compile(
    # DER: a sequence, a version, then the first field of PKCS #1, PKCS #8, SEC 1 or PKCS #12.
    rb"\x30(?:[\x00-\x7f]|\x81.|\x82..)\x02\x01(?:\x00[\x02\x30]|\x01[\x04\x30]|\x03\x30)"
    # Encrypted PKCS #8: the object identifier of PKCS #5 or #12.
    rb"|\x30(?:\x81.|\x82..)\x30\x81?.\x06.\x2a\x86\x48\x86\xf7\x0d\x01[\x05\x0c]"
    rb"|\xfe\xed\xfe\xed|\xce\xce\xce\xce"  # Java keystores.
    rb"|(?:\x94.|\x95..|\xc5..?)[\x04-\x06]....[\x01\x11\x13\x16\x1b\x1c]"  # A PGP secret-key packet.
    rb"|openssh-key-v1\x00",
    re.DOTALL,
)


def contains_private_key(content: bytes) -> bool:
    if _BINARY_FORMATS.match(content):
        return True
    text = content.replace(b"\0", b"")  # ASCII in UTF-16 or UTF-32.
    is_jwk = b'"kty"' in text and bool(_JWK_EXPONENT.search(text))
    return is_jwk or any(pattern.search(text) for pattern in _TEXT_FORMATS)
