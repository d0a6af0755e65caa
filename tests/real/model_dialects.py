"""One reply (pieces of text, then perhaps a tool call) as each provider's stream of events."""

import json
from uuid import uuid4

OUTPUT_TOKENS = 10


def dialect_for(path):
    for mark, dialect in (
        ("/chat/completions", _chat_completions),
        ("/responses", _responses),
        ("/messages", _anthropic),
        ("eneratecontent", _gemini),
    ):
        if mark in path.lower():
            return dialect
    return None


def _id(prefix):
    return f"{prefix}_{uuid4().hex[:20]}"


def _chat_completions(pieces, tool, input_tokens):
    head = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": "m"}

    def chunk(delta, finish=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant"})
    for piece in pieces:
        yield chunk({"content": piece})
    if tool:
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments)}
        yield chunk(
            {"tool_calls": [{"index": 0, "id": _id("call"), "type": "function", "function": function}]}
        )
    usage = {"prompt_tokens": input_tokens, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = input_tokens + OUTPUT_TOKENS
    yield {**chunk({}, "tool_calls" if tool else "stop"), "usage": usage}
    yield "[DONE]"


def _responses(pieces, tool, input_tokens):
    response = {"id": _id("resp")}
    message = {"type": "message", "id": _id("msg"), "role": "assistant", "content": []}
    yield {"type": "response.created", "response": response}
    said = ""
    for piece in pieces:
        if not said:
            yield {"type": "response.output_item.added", "item": message}
        said += piece
        yield {"type": "response.output_text.delta", "item_id": message["id"], "delta": piece}
    if said:
        content = [{"type": "output_text", "text": said}]
        yield {"type": "response.output_item.done", "item": {**message, "content": content}}
    if tool:
        item = {
            "type": "function_call",
            "call_id": _id("call"),
            "name": tool.name,
            "namespace": tool.namespace,
        }
        yield {"type": "response.output_item.done", "item": {**item, "arguments": json.dumps(tool.arguments)}}
    usage = {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = input_tokens + OUTPUT_TOKENS
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _anthropic(pieces, tool, input_tokens):
    usage = {"input_tokens": input_tokens, "output_tokens": 0}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    index = 0
    for piece in pieces:
        if not index:
            yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
            index = 1
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    if index:
        yield {"type": "content_block_stop", "index": 0}
    if tool:
        block = {"type": "tool_use", "id": _id("toolu"), "name": tool.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(tool.arguments)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": "tool_use" if tool else "end_turn"}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _gemini(pieces, tool, input_tokens):
    def candidate(part, **more):
        return {"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, **more}]}

    for piece in pieces:
        yield candidate({"text": piece})
    last = {"functionCall": {"name": tool.name, "args": tool.arguments}} if tool else {"text": ""}
    usage = {"promptTokenCount": input_tokens, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = input_tokens + OUTPUT_TOKENS
    yield {**candidate(last, finishReason="STOP"), "usageMetadata": usage}
