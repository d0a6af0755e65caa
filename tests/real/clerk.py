"""An ACP agent that, once it is allowed to, appends the `job-...` of its prompt to a journal."""

import json
import re
import sys
import uuid

ALLOW = [{"optionId": "allow", "name": "Allow", "kind": "allow_once"}]


def write(**line):
    print(json.dumps({"jsonrpc": "2.0", **line}), flush=True)


def finish(request, session, text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    write(method="session/update", params={"sessionId": session, "update": update})
    write(id=request, result={"stopReason": "end_turn"})


def main(journal):
    waiting = {}
    for line in map(json.loads, sys.stdin):
        method, params = line.get("method"), line.get("params")
        if method == "session/prompt":
            session = params["sessionId"]
            if job := re.search(r"job-[\w-]+", json.dumps(params["prompt"])):
                waiting[job[0]] = (line["id"], session)
                call = {"toolCallId": job[0], "title": "append", "kind": "execute"}
                asking = {"sessionId": session, "toolCall": call, "options": ALLOW}
                write(id=job[0], method="session/request_permission", params=asking)
            else:
                finish(line["id"], session, "pong")
        elif method is None:
            if line["result"]["outcome"].get("optionId") == "allow":
                print(line["id"], file=journal, flush=True)
            finish(*waiting.pop(line["id"]), f"did {line['id']}")
        elif "id" in line:
            capabilities = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
            results = {"initialize": capabilities, "session/new": {"sessionId": uuid.uuid4().hex}}
            write(id=line["id"], result=results.get(method, {}))


if __name__ == "__main__":
    with open(sys.argv[1], "a") as journal:
        main(journal)
