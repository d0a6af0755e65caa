"""Stands in for a bridge or an agent: joins stdio to a port on which the test plays that part."""

import json
import os
import select
import socket
import sys

test = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
test.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
test.sendall(json.dumps({"pid": os.getpid(), "env": dict(os.environ)}).encode() + b"\n")
while True:
    for source in select.select([0, test], [], [])[0]:
        if not (data := os.read(0, 1 << 16) if source == 0 else test.recv(1 << 16)):
            sys.exit(0 if source == 0 else "the test hung up")
        if source == 0:
            test.sendall(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
