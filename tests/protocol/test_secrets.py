"""Which values count as secrets, and in which forms the redactor finds them."""

import base64
import html
import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tieline_protocol.secrets import Redactor

BOT_ID, BOT_SECRET = "7215530981", "AAHk3v-Qz9XwPb_7LmN2cRt5YdE8fGs1JuW"
BOT_TOKEN = f"{BOT_ID}:{BOT_SECRET}"
PASSWORD = 'Tr0ub<4>&"dör"*\\n%41'
JWT_HEADER = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9"
RANDOM = "q7Lw2ZxV9mKd4RtB8nHs3YcP"


def create_redactor(channel=None, environment=None):
    redactor = Redactor()
    redactor.learn(channel or {})
    redactor.learn_environment(environment or {})
    return redactor


ORDINARY_VARIABLES = """
PGPASSWORD=postgres
JIRA_PROJECT_KEY=PAYMENTS
MAX_THINKING_TOKENS=100000
CLAUDE_CODE_MAX_OUTPUT_TOKENS=32000
BUDGET_TOKENS=1,000,000
MYSQL_ROOT_PASSWORD=my-secret-pw
MINIO_ROOT_PASSWORD=minioadmin
POSTGRES_PASSWORD=mysecretpassword
DB_PASSWORD=password123
DB_PASSWORD=myapp_dev
DB_PASSWORD=123456
RABBITMQ_DEFAULT_PASS=rabbitmq
GF_SECURITY_ADMIN_PASSWORD=grafana
JWT_SECRET=change-me-in-production
SECRET_KEY=development
DEV_SECRET_KEY=0123456789abcdef0123456789abcdef
TEST_API_KEY=00000000-0000-0000-0000-000000000000
GPG_KEY=7169605F62C751356D054A26A821E680E5FA6305
OPENAI_API_KEY=your_openai_api_key_here
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx
OPENAI_API_KEY=ollama
OPENAI_API_KEY=lm-studio
API_TOKEN=<your token>
API_TOKEN=${CI_JOB_TOKEN}
API_TOKEN=op://Private/GitHub/credential
DATABASE_URL=postgres://postgres:postgres@localhost:5432/app_development
AMQP_URL=amqp://guest:guest@localhost:5672/
JIRA_ISSUE_KEY=PAY-12345
SONAR_KEY=com.example:payments-service
S3_KEY=reports/2024/q1-summary.csv
IDEMPOTENCY_KEY=order-20240115-0001
REDIS_KEY_PREFIX=myapp:cache:v2
PARTITION_KEY=customerId
DEDUP_KEY=customerAccountId
LOCK_KEY=nightlyBackupLockV2
SSH_KEY=~/.ssh/id_ed25519
SSH_KEY=id_ed25519
SSH_AUTH_SOCK=/tmp/ssh-Xk3vQz9XwPb7/agent.4121
GOOGLE_APPLICATION_CREDENTIALS=/home/pat/keys/shop-4f2a9c81b7d3.json
GOOGLE_APPLICATION_CREDENTIALS=service-account-2024.json
DB_PASSWORD_FILE=/run/secrets/db_password
TOKEN_URL=https://login.example.org/oauth2/v2.0/token
TOKEN_TTL=86400000
TOKEN_EXPIRES_IN=30days
ACCESS_TOKEN_EXPIRE_MINUTES=11520
TOKEN_HEADER=X-Auth-Token
TOKENIZER=cl100k_base
TOKENIZER_MODEL=meta-llama/Llama-3.1-8B-Instruct
TOKENIZERS_PARALLELISM=false
KEYCLOAK_REALM=production
KEYCLOAK_CLIENT_ID=3f2b8c1e-9a47-4d05-b6e3-71c0d8a2f954
KEYMAP=de-latin1-nodeadkeys
HOTKEY=ctrl+shift+p
PASSENGER_APP_ENV=production
PASSWORD_HASHER=argon2id
PROXY_BYPASS=localhost,127.0.0.1
AUTH_PROVIDER=keycloak
AUTH_DOMAIN=login.example.org
AUTH_REDIRECT=http://localhost:3000/callback
COOKIE_DOMAIN=app.staging.example.org
JWT_AUDIENCE=payments-api-production
JWT_ALGORITHM=RS256
SECRET_NAME=prod/payments/db-2024
AWS_SECRETS_REGION=eu-central-1
KMS_KEY_ID=3f2b8c1e-9a47-4d05-b6e3-71c0d8a2f954
STRIPE_PUBLISHABLE_KEY=pk_live_q7Lw2ZxV9mKd4RtB8nHs3YcP
STRIPE_PRICE=price_q7Lw2ZxV9mKd4RtB8nHs3YcP
COMMIT_SHA=9fceb02d0ae598e95dc970b74767f19372d61af8
WEBHOOK_URL=http://localhost:3000/api/webhooks/incoming
SECRET_KEY=dev-secret-key-for-testing
TOKEN_MODEL=claude-sonnet-4-5
TOKEN_ADDRESS=0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
PASSWORD_RESET_SUBJECT=Reset your password
KAFKA_KEY_SERIALIZER=org.apache.kafka.common.serialization.StringSerializer
OBJECT_KEY=backups/2024-01-15T120000Z.sql.gz
SSH_ASKPASS=x11-ssh-askpass
PWD=/home/pat/src/Xk3vQz9XwPb7
"""

# Each value, with the secret in it between braces.
SECRET_VARIABLES = f"""
ANTHROPIC_API_KEY=sk-ant-api03-{{{RANDOM}-{RANDOM[::-1]}}}
OPENAI=sk-proj-{{{RANDOM}}}
GH_PAT=ghp_{{{RANDOM}}}
SLACK_USER_TOKEN=xoxp-1234567890123-1234567890124-{{{RANDOM}}}
OTHER_BOT_TOKEN=MTIzNDU2Nzg5MDEyMzQ1Njc4.GaBcDe.{{{RANDOM}}}
SUPABASE_SERVICE_ROLE_KEY={JWT_HEADER}.eyJyb2xlIjoic2VydmljZSJ9.{{{RANDOM}}}
AWS_SECRET_ACCESS_KEY={{/JalrXUtnFEMI/K7MDENG/bPxRfiCYq7Lw2ZxV9m}}
AWS_ACCESS_KEY_ID={{AKIAQ7LW2ZXV9MKD4RTB}}
HEROKU_API_KEY={{3f2b8c1e-9a47-4d05-b6e3-71c0d8a2f954}}
VAULT_SECRET_ID={{3f2b8c1e-9a47-4d05-b6e3-71c0d8a2f954}}
DD_APP_KEY={{9fceb02d0ae598e95dc970b74767f19372d61af8}}
APP_KEY=base64:{{{RANDOM}+{RANDOM[:18]}=}}
SECRET_KEY={{django-insecure-k#2(x!v9@q7^w&z4m$e8}}
DB_PASSWORD={{hunter22}}
DB_PASSWORD={{Summer2024!}}
DB_PASSWORD={{p@ssw0rd}}
DB_PASSWORD={{xkqjzvwm}}
DB_PASSWORD={{839201748392}}
DB_PASS={{correct horse battery staple}}
DB_PW={{blue-falcon-42}}
SMTP_PASSWORD={{owut aneb ilod ekam}}
DATABASE_URL=postgres://app:{{{RANDOM}}}@db.example.org/app
REDIS_URL=redis://:{{hunter22}}@cache:6379
SENTRY_DSN=https://{{9fceb02d0ae598e95dc970b74767f193}}@o1.ingest.example.org/42
ALERT_WEBHOOK=https://hooks.example.org/services/T0123/B0456/{{{RANDOM}}}
MAPS_URL=https://maps.example.org/api?v=3&key={{{RANDOM}}}
STORAGE=AccountName=shop;AccountKey={{{RANDOM}==}};EndpointSuffix=example.org
SQL_CONNECTION=Server=db;User Id=sa;Password={{Summer2024!}};
MAX_BOT_TOKEN={{{RANDOM}}}
STEAM_KEY={{{RANDOM}}}
PROJECT_KEY={{{RANDOM}}}
DB_PASSWORD_STAGING={{Winter-2024}}
DB_PASSWORD={{geheimesPasswörtchen}}
PASSWORD_ADMIN={{hunter22}}
DB_PASSWORD={{/x8#kLm2}}
AUTH_HEADER=Bearer {{{RANDOM}}}
API_KEYS=first:{{{RANDOM}}},second:{RANDOM[::-1]}
"""


@pytest.mark.parametrize("line", ORDINARY_VARIABLES.strip().splitlines())
def test_an_ordinary_value_is_unchanged(line):
    name, _, value = line.partition("=")
    text = f"{line}\nimage: {value}:17 costs {value}0 EUR"
    redactor = create_redactor(environment={name: value})
    assert redactor(text) == text
    assert not redactor.contains_secret(text.encode())


@pytest.mark.parametrize("line", SECRET_VARIABLES.strip().splitlines())
def test_a_secret_is_redacted_without_its_public_parts(line):
    name, _, template = line.partition("=")
    secret = template.partition("{")[2].partition("}")[0]
    redactor = create_redactor(environment={name: template.replace("{", "").replace("}", "")})
    assert redactor(f"Use {secret} there.").replace("=", "") == f"Use [{name}] there."


@pytest.mark.parametrize(
    ("alphabet", "length"),
    [
        (string.ascii_letters + string.digits, 16),
        (string.ascii_letters + string.digits + "-_", 35),
        (string.ascii_letters + string.digits + "+/", 40),
        (string.ascii_lowercase + string.digits, 26),
        (string.ascii_letters, 24),
        ("0123456789abcdef", 32),
    ],
)
@pytest.mark.parametrize("name", ["SERVICE_KEY", "SERVICE_TOKEN"])
def test_generated_values_are_redacted(name, alphabet, length):
    generator = random.Random(1)
    values = ["".join(generator.choices(alphabet, k=length)) for _ in range(300)]
    assert [value for value in values if not create_redactor(environment={name: value})._secrets] == []


def test_the_public_parts_of_a_secret_are_unchanged():
    environment = {
        "SERVICE_JWT": f"{JWT_HEADER}.eyJyb2xlIjoic2VydmljZSJ9.{RANDOM}",
        "ALERT_WEBHOOK_URL": f"https://hooks.example.org/services/{RANDOM}",
        "GCP_CREDENTIALS": json.dumps({"project_id": "payments-production", "private_key": RANDOM[::-1]}),
    }
    redactor = create_redactor({"BOT_TOKEN": BOT_TOKEN}, environment)
    text = f"{BOT_ID} {JWT_HEADER}.e30.x payments-production https://hooks.example.org/services/"
    assert redactor(text) == text
    assert redactor(RANDOM[::-1]) == "[GCP_CREDENTIALS]"


def test_a_channel_credential_is_redacted_however_weak_but_not_its_other_variables():
    redactor = create_redactor(
        {
            "MAIL_PASSWORD": "postgres",
            "CHAT_API_KEY": "1234",
            "CHAT_URL": "https://bot:admin@chat.example.org",
            "CHAT_KEY_FILE": "/etc/chat/key.pem",
            "CHAT_PROJECT_KEY": "PAYMENTS",
            "CHAT_TOKEN_URL": "https://chat.example.org/oauth",
            "CHAT_KEYWORDS": "deploy",
            "CHAT_MAX_TOKENS": "100000",
            "CHAT_OWNER_ID": RANDOM,
        }
    )
    assert redactor("postgres, 1234, admin") == "[MAIL_PASSWORD], [CHAT_API_KEY], [CHAT_URL]"
    text = f"12345 administrator chat.example.org /etc/chat/key.pem PAYMENTS deploy 100000 {RANDOM}"
    assert redactor(text) == text


ENCODERS = {
    "percent": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "percent twice": lambda text: quote(quote(text, safe="")),
    "percent, every byte": lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    "html": html.escape,
    "decimal entities": lambda text: "".join(f"&#{ord(each)};" for each in text),
    "hex entities": lambda text: "".join(f"&#x{ord(each):X};" for each in text),
    "json": lambda text: json.dumps(text)[1:-1],
    "json, every character": lambda text: "".join(f"\\u{ord(each):04x}" for each in text),
    "html in json": lambda text: json.dumps(html.escape(text))[1:-1].replace("&", "\\u0026"),
    "backslashes": lambda text: "".join(f"\\{each}" if each in string.punctuation else each for each in text),
    "zero width": "\u200b".join,
    "soft hyphens": "\u00ad".join,
    "terminal colours": lambda text: f"{text[:3]}\x1b[1;31m{text[3:]}",
    "html comment": lambda text: f"{text[:3]}<!-- note -->{text[3:]}",
    "hex": lambda text: text.encode().hex(),
    "upper-case hex": lambda text: text.encode().hex(" ").upper(),
}


@pytest.mark.parametrize("secret", [BOT_TOKEN, BOT_SECRET, PASSWORD, "hunter 22x!"])
@pytest.mark.parametrize("encoding", ENCODERS)
def test_an_encoded_secret_is_redacted(encoding, secret):
    if secret == PASSWORD and encoding in ("terminal colours", "html comment"):
        secret = "Tr0ub4dor&3"
    redactor = create_redactor({"A_TOKEN": BOT_TOKEN if secret == BOT_SECRET else secret})
    assert redactor(f"é → {ENCODERS[encoding](secret)} ← é") == "é → [A_TOKEN] ← é"


@pytest.mark.parametrize("secret", [BOT_SECRET, "hunter22"])
@pytest.mark.parametrize("prefix", ["", "a", "me:x:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_is_found_at_each_alignment(secret, prefix, encode):
    redactor = create_redactor({"A_TOKEN": BOT_TOKEN, "B_TOKEN": "hunter22"})
    encoded = encode(f"{prefix * 52}{secret}\n".encode())
    assert redactor.contains_secret(encoded)
    assert "_TOKEN]" in redactor(encoded.decode())


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "utf-16-be", "utf-32", "latin-1"])
@pytest.mark.parametrize("secret", [BOT_SECRET, quote(BOT_TOKEN), PASSWORD])
@pytest.mark.parametrize("offset", [0, (1 << 18) - 10])
def test_a_secret_is_found_in_a_file_of_any_encoding(codec, secret, offset):
    redactor = create_redactor({"A_TOKEN": BOT_TOKEN, "B_TOKEN": PASSWORD})
    assert redactor.contains_secret(f"{' ' * offset}{secret}\n".encode(codec))
    assert not redactor.contains_secret(f"{' ' * offset}dör\n".encode(codec))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"**{BOT_ID}**:{BOT_SECRET}", "**[A_TOKEN]**"),
        (f"`{BOT_SECRET[:9]}`{BOT_SECRET[9:]} and `code`", "`[A_TOKEN]` and `code`"),
        (f"{BOT_SECRET[:12]}\n{BOT_SECRET[12:24]}\n{BOT_SECRET[24:]}", "[A_TOKEN]"),
        (f"…{BOT_SECRET[-17:]}", "…[A_TOKEN]"),
        (f"[log](https://example.org/bot{quote(BOT_TOKEN)}/x)", "[log](https://example.org/bot[A_TOKEN]/x)"),
        (f"100%{BOT_TOKEN} \ud83d", "100%[A_TOKEN] \ud83d"),
    ],
)
def test_the_text_around_a_secret_is_kept(text, expected):
    assert create_redactor({"A_TOKEN": BOT_TOKEN})(text) == expected


def test_no_prefix_of_a_stream_shows_the_start_of_a_secret():
    redactor = create_redactor({"A_TOKEN": BOT_TOKEN, "B_TOKEN": "hunter22"})
    text = f"Use **{BOT_TOKEN}** or hunter22 there"
    for length in range(len(text) + 1):
        shown = redactor.redact_stream(text[:length])
        assert BOT_SECRET[:4] not in shown and "hunt" not in shown
    assert shown == "Use **[A_TOKEN]** or [B_TOKEN] there"


@settings(max_examples=200, deadline=None, database=None)
@given(st.text(), st.text(min_size=6).filter(lambda value: len(value.strip()) >= 6), st.text())
def test_any_credential_is_redacted_in_any_text(before, value, after):
    redactor = create_redactor({"A_TOKEN": f"Z{value}Z"})
    assert "[A_TOKEN]" in redactor(f"{before}Z{value}Z{after}")
