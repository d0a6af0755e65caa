"""OpenSMTPD, Dovecot and Cyrus on loopback, each with a folder of its own.

No mail can leave the machine: OpenSMTPD has no relay rule, and Cyrus hands its mail to OpenSMTPD.
"""

import contextlib
import imaplib
import os
import platform
import shutil
import signal
import smtplib
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

import trustme

from tests.fakes.mail import BOT, OWNER, parse
from tests.real.install import apt_install, apt_unpack
from tests.support.gateway import eventually

PASSWORD = "correct-horse-battery"
_PORTS = ("imap", "imaps", "lmtp", "smtp", "submission", "smtps", "cyrus_imap", "cyrus_lmtp", "jmap")
_IMAP_SERVICES = (
    "imap",
    "imap-login",
    "imap-hibernate",
    "imap-urlauth",
    "imap-urlauth-login",
    "imap-urlauth-worker",
)

_DOVECOT = """
base_dir = {root}/dovecot/run
state_dir = {root}/dovecot/state
log_path = {root}/dovecot.log
listen = 127.0.0.1
protocols = imap lmtp
ssl = required
ssl_cert = <{root}/cert.pem
ssl_key = <{root}/key.pem
auth_failure_delay = 0
mail_location = maildir:~/mail
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={root}/homes/%u allow_all_users=yes
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp}
  }}
}}
"""
_SMTPD = """
pki own cert "{root}/cert.pem"
pki own key "{root}/key.pem"
table logins file:{root}/logins
table everyone {{ "@" = "nobody" }}
listen on 127.0.0.1 port {smtp} hostname "mx.agent.test"
listen on 127.0.0.1 port {submission} tls-require pki own auth <logins> hostname "mx.agent.test"
listen on 127.0.0.1 port {smtps} smtps pki own auth <logins> hostname "mx.agent.test"
action "owner" lmtp "127.0.0.1:{lmtp}" rcpt-to virtual <everyone>
action "agent" lmtp "127.0.0.1:{agent_lmtp}" rcpt-to virtual <everyone>
match from any for domain "owner.test" action "owner"
match from any for domain "agent.test" action "agent"
"""
_CYRUS = """
configdirectory: {root}/cyrus
proc_path: {root}/cyrus/proc
mboxname_lockpath: {root}/cyrus/lock
defaultpartition: default
partition-default: {root}/cyrus/spool
sievedir: {root}/cyrus/sieve
servername: agent.test
virtdomains: off
admins: admin
allowplaintext: yes
sasl_pwcheck_method: auxprop
sasl_auxprop_plugin: sasldb
sasl_sasldb_path: {root}/cyrus/sasldb
sasl_mech_list: PLAIN LOGIN
httpmodules: jmap
conversations: yes
conversations_counted_flags: \\Draft \\Flagged $IsMailingList $IsNotification $HasAttachment
search_engine: xapian
defaultsearchtier: t1
t1searchpartition-default: {root}/cyrus/search
smtp_backend: host
smtp_host: 127.0.0.1:{smtp}
"""
_CYRUS_SERVICES = """
START {{
  recover cmd="{bin}/ctl_cyrusdb -C {root}/imapd.conf -r"
}}
SERVICES {{
  imap cmd="{bin}/imapd -C {root}/imapd.conf" listen="127.0.0.1:{cyrus_imap}" proto="tcp4"
  lmtp cmd="{bin}/lmtpd -a -C {root}/imapd.conf" listen="127.0.0.1:{cyrus_lmtp}" proto="tcp4"
  http cmd="{bin}/httpd -C {root}/imapd.conf" listen="127.0.0.1:{jmap}" proto="tcp4"
}}
"""


class PostOffice(contextlib.ExitStack):
    """The owner's mailbox is in Dovecot. The agent's is there too, or with `jmap` in Cyrus."""

    def start(self, *, jmap):
        # Not pytest's folder, which the servers' own users could not enter.
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tieline-mail-")))
        self.root.chmod(0o755)
        with contextlib.ExitStack() as held:
            sockets = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _PORTS}
            self.ports = {name: each.getsockname()[1] for name, each in sockets.items()}
        self._certify()
        apt_install("opensmtpd", "dovecot-core", "dovecot-lmtpd")
        self._start_dovecot()
        self._start_smtpd(self.ports["cyrus_lmtp" if jmap else "lmtp"])
        if jmap:
            self._start_cyrus()
        return self

    def post(self, raw, sender=OWNER, recipient=BOT):
        """Hand in a mail as another server would."""
        with smtplib.SMTP("127.0.0.1", self.ports["smtp"], "owner.test") as client:
            client.sendmail(sender, [recipient], raw)

    @contextlib.contextmanager
    def mailbox(self, user):
        with imaplib.IMAP4_SSL("127.0.0.1", self.ports["imaps"], ssl_context=self.trust) as client:
            client.login(user, PASSWORD)
            yield client

    def owners_mail(self):
        files = sorted((self.root / "homes" / OWNER / "mail" / "new").glob("*"), key=os.path.getmtime)
        return [parse(path.read_bytes()) for path in files]

    def _certify(self):
        authority, self.ca_file = trustme.CA(key_type=trustme.KeyType.RSA), self.root / "ca.pem"
        certificate = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        authority.cert_pem.write_to_path(self.ca_file)
        certificate.cert_chain_pems[0].write_to_path(self.root / "cert.pem")
        certificate.private_key_pem.write_to_path(self.root / "key.pem")
        (self.root / "key.pem").chmod(0o600)
        self.trust = ssl.create_default_context(cafile=self.ca_file)

    def _write(self, name, template, **values):
        (self.root / name).write_text(template.format(root=self.root, **self.ports, **values))
        return self.root / name

    def _run(self, command, port):
        log = self.root / f"{port}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self.callback(_stop, process, log)

        def is_up():
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.ports[port])) == 0

        eventually(is_up)

    def _start_dovecot(self):
        programs = apt_unpack("dovecot-imapd") / "usr/lib/dovecot"  # It conflicts with Cyrus.
        (self.root / "homes").mkdir()
        shutil.chown(self.root / "homes", "nobody")
        services = "".join(
            f"service {name} {{\n  executable = {programs / name}\n}}\n" for name in _IMAP_SERVICES
        )
        config = self._write("dovecot.conf", _DOVECOT + "{services}", password=PASSWORD, services=services)
        self._run(["/usr/sbin/dovecot", "-F", "-c", config], "imaps")

    def _start_smtpd(self, agent_lmtp):
        hashed = subprocess.check_output(["/usr/sbin/smtpctl", "encrypt"], input=PASSWORD, text=True)
        self._write("logins", "{user} {hashed}", user=BOT, hashed=hashed)
        config = self._write("smtpd.conf", _SMTPD, agent_lmtp=agent_lmtp)
        smtpd = Path("/usr/sbin/smtpd")
        if platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm":
            # Debian 12's own, 6.8, fails every handshake with OpenSSL 3.
            smtpd = apt_unpack("opensmtpd", "bookworm-backports") / "usr/sbin/smtpd"
        # Its queue and its socket have fixed paths, so it gets empty ones that only it can see.
        script = 'mount -t tmpfs none /var/spool && mount -t tmpfs none /run && exec "$@"'
        self._run(["unshare", "--mount", "sh", "-c", script, "sh", smtpd, "-d", "-f", config], "smtp")

    def _start_cyrus(self):
        apt_install("cyrus-imapd", "cyrus-caldav", "sasl2-bin", "libsasl2-modules")
        home, programs = self.root / "cyrus", "/usr/lib/cyrus/bin"
        for folder in ("proc", "lock", "db", "socket", "spool", "sieve", "search"):
            (home / folder).mkdir(parents=True)
        for user in ("admin", "bot"):
            command = ["/usr/sbin/saslpasswd2", "-p", "-c", "-f", home / "sasldb", "-u", "agent.test", user]
            subprocess.run(command, input=PASSWORD, text=True, check=True)
        subprocess.run(["chown", "-R", "cyrus:mail", home], check=True)
        config, services = (
            self._write("imapd.conf", _CYRUS),
            self._write("cyrus.conf", _CYRUS_SERVICES, bin=programs),
        )
        self._run([f"{programs}/master", "-C", config, "-M", services, "-p", home / "pid", "-D"], "jmap")
        with imaplib.IMAP4("127.0.0.1", self.ports["cyrus_imap"]) as client:
            client.login("admin", PASSWORD)
            assert client.create("user/bot")[0] == "OK"


def _stop(process, log):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
    process.wait()
    print(log.read_text()[-2000:])  # pytest shows it for a test that fails.
