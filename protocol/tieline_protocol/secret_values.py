"""Decides which parts of a variable's value are secret, from its name and its form."""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"TOKEN|SECRET|KEY|PASS|CREDENTIAL|WEBHOOK_URL", re.IGNORECASE)
_CREDENTIAL_NAME = re.compile(
    r"(?:(?:API|ACCESS|PRIVATE|SECRET|MASTER|SIGNING|ENCRYPTION)_?KEYS?"
    r"|TOKENS?|SECRETS?|PASS(?:WORD|WD|PHRASE|CODE)S?|CREDENTIALS?|CREDS|MNEMONIC"
    r"|(?<!BY)(?<!COM)(?<!ASK)PASS"
    r"|(?<![A-Z])(?:PAT|PWD?|PSK|(?:AUTH|AUTHORIZATION|BEARER|COOKIE|JWT|SALT|SIG)(?:_HEADER)?$))(?![A-Z])"
)
_NAME_QUALIFIER = re.compile(r"(?:_(?:PROD|PRODUCTION|STAGING|DEV|TEST|LIVE|OLD|NEW|BASE|VALUE)|_?\d)*")
_KEY_NAME = re.compile(r"KEYS?(?![A-Z])|HOOK(?:_URL)?$|WEBHOOK|HMAC")
# A name that usually holds an identifier or a count, so that only a generated value is a secret.
_IDENTIFIER_NAME = re.compile(
    r"(?<![A-Z])(?:(?:PROJECT|SPACE|ISSUE|TEAM|BOARD|CACHE|SORT|PARTITION)_?KEY|M(?:AX|IN)_\w*TOKENS)"
)
# A name that describes a credential, or says that its value is public.
_METADATA_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|(?<!SECRET_)(?<!ACCESS_KEY_)IDS?|NAME|USERNAME|HOST|PORT|LISTEN|ENDPOINT|ARN"
    r"|TYPE|MODE|METHOD|ALGORITHM|PREFIX|VERSION|TTL|EXPIRY|SECONDS|MINUTES|LENGTH|LIMIT"
    r"|ENABLED|COMMAND|FINGERPRINT|DOMAIN|REGION|HASHER|ISSUER|AUDIENCE|PROVIDER|BACKEND|SCOPES?|POLICY)$"
    r"|_ADDRESS$|_EXPIR|^PWD$|(?<![A-Z])(?:PUBLIC|PUBLISHABLE|SITE)_?KEY|^(?:NEXT|EXPO|NUXT)_PUBLIC_"
)
_VENDOR_PREFIX = re.compile(
    r"sk-|[sr]k_(?:live|test)_|gh[opsu]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|npm_|pypi-|gsk_|whsec_|AIza"
)
_VENDOR_TOKEN = re.compile(rf"(?<![\w-])(?:{_VENDOR_PREFIX.pattern})[\w-]{{20,}}")
_URL = re.compile(r"[a-zA-Z][\w+.:-]{0,30}://")
_USER_INFO = re.compile(r"://([^/@:\s]*)(?::([^/\s]*))?@")
_ASSIGNMENT = re.compile(r"""(?<!\w)(\w+)(?:=|":\s*(?="))(?:"([^"]*)"|([^;&\s"]+))""")
_PATH_OR_REFERENCE = re.compile(
    r"(?:~|\.\.?)/.*|/(?![A-Za-z0-9+/]{19,}=*$)[\w ./@+-]*|(?:/[a-z]+){2,}"
    r"|[\w./-]+\.(?:json|pem|key|p12|txt|ya?ml)|[\w.-]+/[\w./-]+\.[a-z]{2,4}"
    r"|\$[A-Z_]+|\$\{.*\}|\$\(.*\)|<[\w -]+>"
)
_QUANTITY = re.compile(r"\d+ ?(?:[kmg]i?b?|ms|s|h|d|(?:sec|second|min|minute|hour|day)s?)", re.IGNORECASE)
_SWITCH = re.compile(r"[01]|on|off|yes|no|true|false|none|null", re.IGNORECASE)
_PLACEHOLDER_WORD = re.compile(
    r"(?:pass(?:word|wd)?|pw|secret|postgres|mysql|redis|mongo|minio|admin|root|guest|user|test(?:ing)?|example"
    r"|dev(?:elopment)?|local|dummy|change|replace|me|this|my|your|super|api|key|token|x|db|sk|\d"
    r"|not|real|for|only|insecure|default|jwt|production|in|a)++",
    re.IGNORECASE,
)
_PLACEHOLDER_PHRASE = re.compile(r"change.?(?:me|this)|replace.?(?:me|with)|^your\W|\Where$|not.needed|x{6}")
_WORD = re.compile(r"[^\W_]+")
_WORD_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_CONSONANT_RUN = re.compile(r"[^aeiouy]{6}")
_RARE_BIGRAM = re.compile(r"(?=[jqv][^aeiouy]|[^aeiouys][qx]|z[cdfgjqx])")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_FINGERPRINT = re.compile(r"[0-9A-F]{16}|[0-9A-F]{40}")
_JWT_CLAIMS = re.compile(r"eyJ[\w-]+\.")
_SEGMENT = re.compile(r"[A-Za-z0-9+/_-]{12,}")
_PUBLIC_PREFIX = re.compile(r"(?:(?:[a-z]{1,10}\d{0,2}|\d+)[-_])*")


def is_secret(name: str) -> bool:
    """Whether a variable called `name` may hold a secret, so that its value is not displayed."""
    return bool(_SECRET_NAME.search(name))


def find_secrets(name: str, value: str, *, is_credential: bool) -> Iterator[str]:
    """Yield the secrets in `value`. With `is_credential`, a credential's `name` alone is sufficient."""
    name, value = name.upper(), value.strip()
    yield from filter(_is_key, _VENDOR_TOKEN.findall(value))
    for user, password in _USER_INFO.findall(value):
        if password and (is_credential or _is_password(unquote(password))):
            yield from (password, unquote(password))
        elif len(user) >= 20 and is_random(user):
            yield user
    for key, quoted, bare in _ASSIGNMENT.findall(value):  # A query, a connection string or JSON.
        yield from _find_named_secrets(key.upper(), quoted.replace("\\n", "\n") or bare, is_credential=False)
    yield from _find_named_secrets(name, value, is_credential=is_credential)


def find_random_segments(secret: str) -> Iterator[str]:
    """Yield the parts of `secret` that are secret alone: not a vendor's prefix, an id or a JWT's claims."""
    if _URL.match(secret):
        secret = " ".join(secret.split("/")[3:])
    for segment in _SEGMENT.findall(_JWT_CLAIMS.sub(" ", secret)):
        if not _UUID.fullmatch(segment):
            segment = _PUBLIC_PREFIX.sub("", segment, count=1)
        if len(segment) >= 12 and is_random(segment):
            yield segment


def is_random(value: str) -> bool:
    """Whether `value` looks generated, as opposed to words, numbers and identifiers that a person wrote."""
    words = _WORD.findall(value)
    irregular_length = sum(len(word) for word in words if _is_irregular(word))
    return irregular_length >= 8 or bool(_UUID.search(value))


def _is_irregular(word: str) -> bool:
    if word.isdecimal():
        return len(word) >= 20
    parts = [part.lower() for part in _WORD_PART.findall(word)]
    readable_length = sum(len(part) for part in parts if _is_readable(part))
    return (
        (len(parts) >= 3 and len(word) < 3.2 * len(parts))
        or (len(word) >= 20 and len(parts) >= 3 and (word.islower() or word.isupper()))
        or (len(word) >= 16 and (readable_length < 0.75 * len(word) or not re.search("(?i)[g-z]", word)))
        or any(len(part) >= 20 or _is_unpronounceable(part) for part in parts if part.isalpha())
    )


def _is_readable(part: str) -> bool:
    vowel_count = sum(map(part.count, "aeiouy"))
    return len(part) >= 3 and vowel_count >= len(part) / 6 and not _RARE_BIGRAM.search(part)


def _is_unpronounceable(part: str) -> bool:
    return len(part) >= 6 and (bool(_CONSONANT_RUN.search(part)) or len(_RARE_BIGRAM.findall(part)) >= 2)


def _find_named_secrets(name: str, value: str, *, is_credential: bool) -> Iterator[str]:
    if not value or _METADATA_NAME.search(name) or _SWITCH.fullmatch(value):
        return
    credential_words = [] if _IDENTIFIER_NAME.search(name) else list(_CREDENTIAL_NAME.finditer(name))
    # DB_PASSWORD_PROD holds a password, but PASSWORD_RESET_SUBJECT does not.
    is_password_name = any(_NAME_QUALIFIER.fullmatch(name, word.end()) for word in credential_words)
    is_key_name = bool(_KEY_NAME.search(name))
    if not (credential_words or is_key_name or is_secret(name)):
        return
    is_credential = (
        is_credential and bool(credential_words or is_key_name) and not _IDENTIFIER_NAME.search(name)
    )
    if "GPG" in name and _FINGERPRINT.fullmatch(value):
        return
    if _URL.match(value):
        is_generated = any(find_random_segments(value))
        if (is_generated and ("HOOK" in name or "SECRET" in name)) or (is_credential and "WEBHOOK" in name):
            yield value
        return
    if re.match(r'\{\s*"', value) and not is_credential:  # `find_secrets` reads the members of JSON.
        return
    candidates = [value]
    if name.endswith(("TOKENS", "KEYS")):  # As in `name:token,name:token`.
        candidates += [re.sub(r"^[^:=]*[:=]\s*(?=[^=])", "", item.strip()) for item in value.split(",")]
    elif len(suffix := re.split(r":|^(?:Bearer|Basic|Bot) ", value)[-1]) >= 6:  # As in `id:secret`.
        candidates.append(suffix)
    for candidate in filter(None, candidates):
        is_password = is_password_name or ("PASSWORD_" in name and candidate.isalnum())
        if is_credential or (_is_password(candidate) if is_password else _is_key(candidate)):
            yield candidate


def _is_key(value: str) -> bool:
    return len(value) >= 12 and is_random(value) and not _is_placeholder(value)


def _is_password(value: str) -> bool:
    """Whether `value` is distinctive enough that an occurrence in a text is the password itself."""
    if len(value) < 6 or _is_placeholder(value) or _QUANTITY.fullmatch(value):
        return False
    if value.replace(".", "").replace("_", "").replace(",", "").isdecimal():
        return value.isdecimal() and len(value.rstrip("0")) >= 12
    words = _WORD.findall(value)
    has_digit = any(map(str.isdecimal, value))
    return (
        is_random(value)
        or bool(_VENDOR_PREFIX.match(value))
        or bool(re.search(r"[^\w\s.:/,-]|^[A-Z][a-z]{2,}[-_.]\d+$", value))
        or any(len(word) >= 6 and not (word.isalpha() or word.isdecimal()) for word in words)
        or (len(words) >= 3 and len(value) >= (11 if has_digit else 16))
        or (len(value) >= 16 and (has_digit or len(words) == 1))
    )


def _is_placeholder(value: str) -> bool:
    """Whether `value` is a path, a reference, a well-known default or an instruction to fill it in."""
    if _PATH_OR_REFERENCE.fullmatch(value) or _is_sequence(value):
        return True
    if _PLACEHOLDER_PHRASE.search(value.lower().replace("_", "-")) and len(value) < 64:
        return not is_random(re.sub("(?i)x{6,}", "", value))
    compact = re.sub(r"[\s_.-]", "", value)
    return bool(_PLACEHOLDER_WORD.fullmatch(compact)) and sum(map(str.isdecimal, value)) <= 4


def _is_sequence(value: str) -> bool:
    """Whether nearly every character repeats or follows the one before it, as in `0123456789abcdef`."""
    codes = [ord(character) for character in value if character.isalnum()]
    irregular_count = sum(second - first not in (0, 1) for first, second in pairwise(codes))
    return len(codes) >= 12 and irregular_count <= len(codes) // 8
