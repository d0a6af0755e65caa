"""`/export`: the session as one web page that loads nothing and runs nothing."""

import time
from html import escape

from tieline.conversations.commands.call import Call, Mistake
from tieline.conversations.transcript import count
from tieline.render import Profile, render
from tieline.store.inbox import Item

_HTML = Profile(format="html", limit=1 << 30, pings="")
_WITHOUT_A_SESSION = 200
_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>tieline transcript, {date}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto; padding: 0 1rem;
  color: #1f2328; background: #fff; overflow-wrap: anywhere }}
header {{ color: #59636e; font-size: .85rem; margin: 2rem 0 .25rem }}
.request {{ background: #e8f0fe; border-radius: .6rem; padding: .6rem .9rem; white-space: pre-wrap }}
.answer {{ padding: .6rem .9rem }}
pre, :not(pre) > code {{ background: #f3f4f6; border-radius: .3rem }}
pre {{ overflow-x: auto; padding: .6rem }}
:not(pre) > code {{ padding: .1rem .3rem }}
h1 time {{ white-space: nowrap }}
</style>
<h1>tieline transcript, <time>{date}</time></h1>
{turns}
</html>
"""


async def export(call: Call) -> str:
    inbox, session = call.services.inbox, call.memory.session
    items = (
        inbox.of_session(session.id) if session else inbox.latest(call.conversation.id, _WITHOUT_A_SESSION)
    )
    if not (turns := [item for item in items if item.tries]):
        raise Mistake("There is nothing to export yet.")
    redact = call.services.config.redact
    body = "\n".join(_turn(item, redact(_format_request(item)), redact(item.answer or "")) for item in turns)
    path = call.services.outbox.upload_path("transcript.html")
    path.write_text(_PAGE.format(date=time.strftime("%Y-%m-%d"), turns=body), encoding="utf-8")
    return call.privately(f"The transcript, {count(len(turns), 'turn')}:", path)


def _format_request(item: Item) -> str:
    return "\n".join([item.request.text, *(f"📎 {file.name}" for file in item.request.files)]).strip()


def _turn(item: Item, request: str, answer: str) -> str:
    sender = "You" if item.request.authority == "owner" else item.request.sender
    when = time.strftime("%d %b %H:%M", time.localtime(item.received_at))
    answer_html = "".join(part.text for part in render(answer, _HTML))
    return (
        f"<section><header>{escape(sender)} · {when}</header>"
        f'<div class="request" dir="auto">{escape(request)}</div>'
        f'<div class="answer" dir="auto">{answer_html}</div></section>'
    )
