"""Stands in for the signal-cli program. Its account file names the fake in signal.py, which plays Signal.

Like the real one it locks the account, answers requests in parallel, ends when stdin closes, and forgets
each message once it has printed it, whether or not anyone could read that.
"""

import argparse
import contextlib
import fcntl
import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from pathlib import Path

printing = threading.Lock()


def arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-c", "--config", type=Path, required=True)
    parser.add_argument("-a", "--account", required=True)
    command = parser.add_subparsers(required=True).add_parser("jsonRpc", allow_abbrev=False)
    command.add_argument("--receive-mode", choices=["on-start", "manual"], default="on-start")
    for kind in ("attachments", "stories", "avatars", "stickers"):
        command.add_argument(f"--ignore-{kind}", action="store_true")
    return parser.parse_args()


def ask(path, body, timeout=60):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())


def emit(**line):
    with printing, contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps({"jsonrpc": "2.0", **line}, ensure_ascii=False).encode() + b"\n")


def receive(subscribed):
    printed = None
    while True:
        try:
            reply = ask("/receive", {"printed": printed}, timeout=1.5)
        except OSError, HTTPException:
            time.sleep(0.05)
            continue
        if "exit" in reply:
            os._exit(reply["exit"])
        if "item" in reply and reply["number"] != printed:
            item, printed = reply["item"], reply["number"]
            emit(method="receive", params={"subscription": 0, "result": item} if subscribed else item)


def start_receiving(subscribed):
    threading.Thread(target=receive, args=(subscribed,), daemon=True).start()


def serve(request):
    if request["method"] == "subscribeReceive":
        emit(id=request["id"], result=0)
        return start_receiving(subscribed=True)
    try:
        reply = ask("/rpc", request)
    except OSError, HTTPException:
        response = {"timestamp": 1, "results": [{"recipientAddress": {}, "type": "NETWORK_FAILURE"}]}
        reply = {"error": {"code": -1, "message": "Failed to send message", "data": {"response": response}}}
    return emit(id=request["id"], **reply)


if __name__ == "__main__":
    options = arguments()
    unregistered = f"User {options.account} is not registered."
    if not (path := options.config / options.account).exists():
        sys.exit(unregistered)
    with path.open() as account, ThreadPoolExecutor(8) as requests:
        try:
            fcntl.flock(account, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(
                "INFO  SignalAccount - Config file is in use by another instance, waiting…", file=sys.stderr
            )
            fcntl.flock(account, fcntl.LOCK_EX)
        port = int(account.read())
        if not ask("/start", {"pid": os.getpid(), "downloads": not options.ignore_attachments})["registered"]:
            sys.exit(unregistered)
        if options.receive_mode == "on-start":
            start_receiving(subscribed=False)
        for line in sys.stdin:
            requests.submit(serve, json.loads(line))
