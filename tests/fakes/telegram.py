"""A fake of the Telegram Bot API. It refuses what the real one refuses, in the same words."""

import inspect
import json
import mimetypes
import re
from typing import NamedTuple
from urllib.parse import unquote

from tests.fakes.http import Response, Upload
from tests.fakes.platform import Fault, Place, Platform, Post
from tests.fakes.telegram_html import visible_text

TOKEN = "700000001:AAFakeTokenForTestsOnly_0123456789-ab"
USERNAME = "tieline_test_bot"
FORUM, GROUP = "-1001000000001", "-1001000000002"
REACTIONS = set("👍👎🔥🎉🤔😢🙏👌💯⚡🏆💔👀🤝✍🫡🤷😡")  # A part of Telegram's fixed list.

_RIVAL = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
_WEBHOOK = "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete it"
_SENDS = ("sendMessage", "sendDocument", "sendPhoto")
_JSON_FIELDS = ("reply_markup", "reply_parameters", "link_preview_options", "allowed_updates", "commands")


class Call(NamedTuple):
    method: str
    params: dict
    reply: dict


class Refusal(Exception):
    def __init__(self, reason, status=400):
        self.status = status
        self.description = f"Bad Request: {reason}" if status == 400 else reason


def _error(status, description, **extra):
    return Response({"ok": False, "error_code": status, "description": description, **extra}, status)


class FakeTelegram(Platform):
    owner, stranger, bot, other_bot = "5000000001", "5000000002", "700000001", "700000002"
    secrets = (TOKEN, TOKEN.partition(":")[2])
    lacks = frozenset({"history", "key", "find", "read"})

    def __init__(self, tls=None):
        self.pending = []  # Updates that no offset has confirmed.
        self.next_update_id = 1000
        self.calls = []
        self.polls = 0
        self.webhook = False
        self.blocked_by = set()
        self.unanswered_clicks = set()
        self._long_poll = None
        self._allowed = []
        self._topics = set()
        self._people = {self.owner, self.stranger}  # A bot cannot write first to anyone else.
        self._posts = {}
        self._files = {}
        super().__init__(tls)

    def env(self):
        return {
            "TELEGRAM_BOT_TOKEN": TOKEN,
            "TELEGRAM_OWNER_ID": self.owner,
            "TELEGRAM_API_BASE": self.http.url,
        }

    def is_listening(self):
        return self._long_poll == self.polls and not self.pending

    def private_chat(self, person):
        self._people.add(person)
        return Place(person)

    def new_thread(self):
        self._topics.add(topic := str(next(self.ids)))
        return Place(FORUM, topic, group=True)

    def record(self, post):
        self._posts[post.place.chat, post.id] = post
        return super().record(post)

    def publish(self, post, mention, **fields):
        """`fields` go into Telegram's Message as they are: `entities`, `forward_origin` and so on."""
        text = f"@{USERNAME} {post.text}" if mention else post.text
        post.raw = self._message(post, text) | fields
        if entities := _detect_entities(text):
            post.raw.setdefault("caption_entities" if post.files else "entities", entities)
        self.push(message=post.raw)

    def publish_click(self, post, value, sender):
        self.unanswered_clicks.add(query := str(next(self.ids)))
        click = {"id": query, "from": self.user(sender), "chat_instance": "1", "data": value}
        self.push(callback_query=click | {"message": post.raw})

    def publish_closed(self, place):
        notice = Post(str(next(self.ids)), place, self.owner, "")
        self.push(message=self._message(notice, "") | {"forum_topic_closed": {}})

    def build_reply_details(self, parent):
        return {"reply_to_message": parent.raw}

    def publish_again(self, post):
        self.push(message=post.raw)

    def push(self, **update):
        """Queue any update, if the bot has subscribed to its kind."""
        with self.changed:
            if not self._allowed or update.keys() <= set(self._allowed):
                self.pending.append({"update_id": self.next_update_id, **update})
                self.next_update_id += 1
                self.changed.notify_all()

    def rival_polls(self):
        """Another program polls with the same token, which ends the poll in flight with 409."""
        with self.changed:
            self.polls += 1
            self.changed.notify_all()

    def user(self, person):
        names = {self.owner: "Olive", self.bot: "Tieline", self.other_bot: "Robot"}
        is_bot = person in (self.bot, self.other_bot)
        user = {"id": int(person), "is_bot": is_bot, "first_name": names.get(person, "Sam")}
        return user | ({"username": USERNAME} if person == self.bot else {})

    def refusal(self, fault):
        if fault is Fault.SERVER_ERROR:
            return _error(502, "Bad Gateway")
        wait = self.retry_after
        return _error(429, f"Too Many Requests: retry after {wait}", parameters={"retry_after": wait})

    def handle(self, request):
        route = re.fullmatch(r"(/file)?/bot(\d+:[^/]+)/(.+)", unquote(request.path))
        if not route:
            return _error(404, "Not Found")
        if route[2] != TOKEN or self.revoked:
            return _error(401, "Unauthorized")
        if route[1]:
            self.downloads += 1
            content = self._files.get(route[3].removeprefix("documents/"))
            return _error(404, "Not Found") if content is None else Response(content)
        method, params = route[3], request.params()
        for name in _JSON_FIELDS:
            if isinstance(params.get(name), str):
                params[name] = json.loads(params[name])
        if method in _SENDS:
            return self.attempt_send(lambda: self._call(method, params))
        return self._call(method, params)

    def _call(self, method, params):
        if not (perform := getattr(self, f"api_{method}", None)):
            return _error(404, "Not Found")
        try:
            inspect.signature(perform).bind(**params)
        except TypeError as error:  # Stricter than Telegram, which ignores a misspelt parameter.
            return _error(400, f"Bad Request: {error}")
        try:
            response = Response({"ok": True, "result": perform(**params)})
        except Refusal as refusal:
            response = _error(refusal.status, refusal.description)
        self.calls.append(Call(method, params, response.body))
        return response

    # The Bot API, under its own names.

    def api_getMe(self):
        return self.user(self.bot)

    def api_getUpdates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if self.webhook:
            raise Refusal(_WEBHOOK, 409)
        if allowed_updates is not None:
            self._allowed = allowed_updates
        self.pending = [update for update in self.pending if update["update_id"] >= int(offset)]
        self.polls = mine = self.polls + 1
        self._long_poll = mine if int(timeout) else None
        self.changed.wait_for(lambda: self.pending or self.polls != mine or self.revoked, int(timeout))
        if self.revoked:
            raise Refusal("Unauthorized", 401)
        if self.polls != mine:
            raise Refusal(_RIVAL, 409)
        self._long_poll = None
        self.pending = [update for update in self.pending if update["update_id"] >= int(offset)]
        return self.pending[: int(limit)]

    def api_sendMessage(self, text, parse_mode=None, link_preview_options=None, reply_markup=None, **where):
        return self._post(_text(text, parse_mode), options=_options(reply_markup), **where)

    def api_sendDocument(self, document, caption="", **where):
        if not isinstance(document, Upload) or not document.content:
            raise Refusal("file must be non-empty")
        if len(caption) > 1024:
            raise Refusal("message caption is too long")
        return self._post(caption, files={document.name: document.content}, **where)

    def api_sendPhoto(self, photo, caption="", **where):
        if not photo.content.startswith((b"\x89PNG", b"\xff\xd8")):
            raise Refusal("IMAGE_PROCESS_FAILED")
        return self.api_sendDocument(photo, caption, **where)

    def api_editMessageText(
        self, chat_id, message_id, text, parse_mode=None, link_preview_options=None, reply_markup=None
    ):
        post = self._find(chat_id, message_id, "edit")
        text, options = _text(text, parse_mode), _options(reply_markup)
        if post.sender != self.bot:
            raise Refusal("message can't be edited")
        if (text, options) == (post.text, post.options):
            raise Refusal("message is not modified: specified new message content is exactly the same")
        post.earlier.append(post.text)
        post.text, post.options, post.raw = text, options, post.raw | {"text": text}
        return post.raw

    def api_deleteMessage(self, chat_id, message_id):
        self._find(chat_id, message_id, "delete").deleted = True
        return True

    def api_sendChatAction(self, chat_id, action, message_thread_id=None):
        self._place(chat_id, message_thread_id)
        return True

    def api_setMessageReaction(self, chat_id, message_id, reaction):
        emoji = [each["emoji"] for each in reaction]
        if len(emoji) > 1 or not REACTIONS.issuperset(emoji):
            raise Refusal("REACTION_INVALID")
        self._find(chat_id, message_id, "react").reactions = emoji
        return True

    def api_answerCallbackQuery(self, callback_query_id):
        if callback_query_id not in self.unanswered_clicks:
            raise Refusal("query is too old and response timeout expired or query ID is invalid")
        self.unanswered_clicks.remove(callback_query_id)
        return True

    def api_setMyCommands(self, commands):
        menu = {each["command"]: each["description"] for each in commands}
        if len(menu) > 100 or not all(re.fullmatch(r"[a-z0-9_]{1,32}", name) for name in menu):
            raise Refusal("BOT_COMMAND_INVALID")
        if not all(0 < len(description) <= 256 for description in menu.values()):
            raise Refusal("BOT_COMMAND_DESCRIPTION_INVALID")
        self.commands = menu
        return True

    def api_getFile(self, file_id):
        if file_id not in self._files:
            raise Refusal("invalid file_id")
        if len(self._files[file_id]) > 20 * 1024 * 1024:
            raise Refusal("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"documents/{file_id}"}

    def _post(
        self,
        text,
        chat_id,
        message_thread_id=None,
        reply_parameters=None,
        disable_notification=False,
        **parts,
    ):
        place = self._place(chat_id, message_thread_id)
        if reply_parameters and not reply_parameters.get("allow_sending_without_reply"):
            self._find(chat_id, reply_parameters["message_id"], "be replied")
        silent = disable_notification in (True, "true")
        post = Post(str(next(self.ids)), place, self.bot, text, silent=silent, **parts)
        post.raw = self._message(post, text)
        return self.record(post).raw

    def _place(self, chat_id, topic):
        chat, topic = str(chat_id), topic and str(topic)
        if chat not in self._people and chat not in (FORUM, GROUP):
            raise Refusal("chat not found")
        if chat in self.blocked_by:
            raise Refusal("Forbidden: bot was blocked by the user", 403)
        if topic and (chat != FORUM or topic not in self._topics):
            raise Refusal("message thread not found")
        return Place(chat, topic, group=chat in (FORUM, GROUP))

    def _find(self, chat_id, message_id, purpose):
        post = self._posts.get((str(chat_id), str(message_id)))
        if not post or post.deleted:
            raise Refusal(f"message to {purpose} not found")
        return post

    def _message(self, post, text):
        chat = {"id": int(post.place.chat), "type": "supergroup" if post.place.group else "private"}
        message = {"message_id": int(post.id), "date": int(self.now()), "chat": chat}
        message["from"] = self.user(post.sender)
        if topic := post.place.thread:
            created = {"name": "A topic", "icon_color": 7322096}
            root = message | {"message_id": int(topic), "forum_topic_created": created}
            message |= {"message_thread_id": int(topic), "is_topic_message": True, "reply_to_message": root}
        if post.files:
            [(name, content)] = post.files.items()  # Several files are an album of several messages.
            message |= self._attachment(name, content)
        return message | ({"caption" if post.files else "text": text} if text else {})

    def _attachment(self, name, content):
        self._files[file_id := f"file{next(self.ids)}"] = content
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(content)}
        if name == "photo.jpg":
            thumbnail = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 90, "height": 60}
            return {"photo": [thumbnail, file | {"width": 1280, "height": 853}]}
        if name == "voice.ogg":
            return {"voice": file | {"duration": 2, "mime_type": "audio/ogg"}}
        mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
        return {"document": file | {"file_name": name, "mime_type": mime}}


def _units(text):
    return len(text.encode("utf-16-le")) // 2


def _detect_entities(text):
    return [
        {
            "type": "mention" if found[0].startswith("@") else "bot_command",
            "offset": _units(text[: found.start()]),
            "length": len(found[0]),
        }
        for found in re.finditer(r"(?<!\S)(@\w{4,}|/\w+(@\w+)?)(?![\w/])", text, re.ASCII)
    ]


def _text(source, parse_mode):
    if len(source.encode()) > 32768:
        raise Refusal("text is too long")
    if parse_mode not in (None, "HTML"):
        raise Refusal("unsupported parse_mode")
    try:
        text = (visible_text(source) if parse_mode else source).strip()
    except ValueError as error:
        raise Refusal(f"can't parse entities: {error}") from None
    if not text:
        raise Refusal("message text is empty")
    if len(text) > 4096:
        raise Refusal("message is too long")
    return text


def _options(markup):
    buttons = [button for row in (markup or {}).get("inline_keyboard", []) for button in row]
    if not all(0 < len(button["callback_data"].encode()) <= 64 for button in buttons):
        raise Refusal("BUTTON_DATA_INVALID")
    return {button["text"]: button["callback_data"] for button in buttons}
