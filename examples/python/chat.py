"""Translates between Fenceline's messages and the Chat Completions API."""

import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable

import httpx
from fenceline.v1 import content_pb2 as content
from fenceline.v1 import model_pb2 as model
from fenceline.v1.model_pb2 import ModelChunk

IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"]
FINISH_REASONS = {"length": model.FINISH_REASON_TRUNCATED, "content_filter": model.FINISH_REASON_REFUSED}

Read = Callable[[content.ArtifactRef], Awaitable[bytes]]


class Rejected(Exception):
    """A failure before any content, which the host gets as one `rejected` chunk."""

    def __init__(self, reason: model.RejectionReason, message: str, **fields):
        super().__init__(message)
        self.rejection = model.Rejection(reason=reason, message=message, **fields)


async def request_body(name: str, prompt: model.Prompt, read: Read) -> dict:
    messages = [{"role": "system", "content": prompt.system_prompt}] if prompt.system_prompt else []
    # A tool message holds only text, so its images follow the step's last result.
    images = []
    for message in prompt.messages:
        if message.role == content.ROLE_TOOL:
            result = message.parts[0].tool_result
            messages.append(tool_message(result))
            images += [await image(attachment, read) for attachment in result.attachments]
            continue
        if images:
            messages.append({"role": "user", "content": images})
            images = []
        if message.role == content.ROLE_ASSISTANT:
            messages.append(assistant_message(message))
        else:
            messages.append(await user_message(message, read))
    if images:
        messages.append({"role": "user", "content": images})

    body = json.loads(prompt.params_json or "{}")
    body.update(model=name, messages=messages, stream=True, stream_options={"include_usage": True})
    if prompt.tools:
        body["tools"] = [function(tool) for tool in prompt.tools]
    return body


def function(tool: model.PromptTool) -> dict:
    schema = json.loads(tool.input_schema_json or '{"type": "object"}')
    return {"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": schema}}


async def user_message(message: content.Message, read: Read) -> dict:
    parts = [
        await image(part.attachment, read) if part.HasField("attachment") else {"type": "text", "text": part.text}
        for part in message.parts
    ]
    return {"role": "user", "content": parts}


async def image(attachment: content.Attachment, read: Read) -> dict:
    media_type = attachment.ref.media_type
    if media_type not in IMAGE_TYPES:
        raise Rejected(model.REJECTION_REASON_CONTENT_UNSUPPORTED, f"This model cannot take {media_type}")
    data = base64.b64encode(await read(attachment.ref)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}


def assistant_message(message: content.Message) -> dict:
    if any(part.HasField("opaque") for part in message.parts):
        raise Rejected(model.REJECTION_REASON_CONTINUATION_UNSUPPORTED, "This adapter replays no opaque blocks")
    calls = [
        {
            "id": call.provider_id or call.id,
            "type": "function",
            "function": {"name": call.tool, "arguments": call.input_json},
        }
        for call in (part.tool_call for part in message.parts if part.HasField("tool_call"))
    ]
    text = "".join(part.text for part in message.parts)
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


def tool_message(result: content.ToolResult) -> dict:
    if result.HasField("error"):
        text = f"Error ({result.error.code}): {result.error.message}"
    else:
        text = json.loads(result.output_json) if result.output_json.startswith('"') else result.output_json
    return {"role": "tool", "tool_call_id": result.provider_id or result.call_id, "content": text}


def rejection(status: int, body: str, headers: httpx.Headers) -> Rejected:
    if "context_length_exceeded" in body or status == 413:
        reason = model.REJECTION_REASON_PROMPT_TOO_LONG
    elif status == 429 and "insufficient_quota" not in body:
        reason = model.REJECTION_REASON_RATE_LIMITED
    elif status in (503, 529):
        reason = model.REJECTION_REASON_OVERLOADED
    elif status >= 500 or status == 408:
        reason = model.REJECTION_REASON_SERVER_ERROR
    else:
        reason = model.REJECTION_REASON_PROVIDER_ERROR
    seconds = headers.get("retry-after", "")
    return Rejected(
        reason,
        f"HTTP {status}: {body}",
        retry_after_ms=min(int(seconds), 3600) * 1000 if seconds.isdecimal() else 0,
        content_refused=status == 400 and reason == model.REJECTION_REASON_PROVIDER_ERROR,
    )


async def reply_chunks(response: httpx.Response) -> AsyncIterator[ModelChunk]:
    """Yields deltas as they come, then the parts and `done`. Raises if the reply is cut."""
    text, thinking, calls, finish, usage = [], [], {}, None, None
    async for line in sse_lines(response):
        if not line.startswith("data:") or (data := line.removeprefix("data:").strip()) == "[DONE]":
            continue
        event = json.loads(data)
        if event.get("error"):
            raise ConnectionError(data) if text or thinking or calls else rejection(500, data, response.headers)
        usage = event.get("usage") or usage
        for choice in event.get("choices") or []:
            delta = choice.get("delta") or {}
            finish = choice.get("finish_reason") or finish
            if piece := delta.get("reasoning_content"):
                thinking.append(piece)
                yield ModelChunk(thinking_delta=piece)
            if piece := delta.get("content"):
                text.append(piece)
                yield ModelChunk(text_delta=piece)
            for piece in delta.get("tool_calls") or []:
                call, fields = calls.setdefault(piece.get("index"), content.ToolCall()), piece.get("function") or {}
                call.provider_id = piece.get("id") or call.provider_id
                call.tool = fields.get("name") or call.tool
                call.input_json += fields.get("arguments") or ""
    if not finish:
        raise ConnectionError("The reply was cut short")

    if thinking:
        yield ModelChunk(part=content.Part(reasoning="".join(thinking)))
    if text:
        yield ModelChunk(part=content.Part(text="".join(text)))
    for call in calls.values():
        call.input_json = call.input_json or "{}"
        yield ModelChunk(part=content.Part(tool_call=call))
    finish_reason = FINISH_REASONS.get(finish, model.FINISH_REASON_COMPLETE)
    yield ModelChunk(done=model.Completion(finish_reason=finish_reason, usage=to_usage(usage or {})))


async def sse_lines(response: httpx.Response) -> AsyncIterator[str]:
    # aiter_lines() would also split at U+2028 and its kin, which JSON strings may hold.
    rest = ""
    async for piece in response.aiter_text():
        *lines, rest = (rest + piece).split("\n")
        for line in lines:
            yield line


def to_usage(usage: dict) -> content.Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return content.Usage(
        input_tokens=usage.get("prompt_tokens", 0) - (cached or 0),
        output_tokens=usage.get("completion_tokens", 0),
        cache_read_tokens=cached,
    )
