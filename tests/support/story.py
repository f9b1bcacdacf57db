"""One story that every door must tell alike, and a scripted model that speaks three providers' APIs."""

import json
import uuid
from itertools import pairwise

from tests.support.endpoints import Endpoint, Reply, failure, malformed, streamed

SYSTEM = "Be brief."
FACT = "I am allergic to peanuts."
TOOL_QUESTION = "What is the weather in Kyoto?"
WEATHER = "21C and clear"
REGENERATED = "Suggest a name for a boat"
LATER_QUESTION = "What am I allergic to?"
WEATHER_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ARGUMENTS = {"city": "Kyoto"}


async def check_story(user, model):
    """A fact is told, a tool is called, a reply is regenerated, and a new conversation's prompt has the fact once."""
    log = (await user.get("/messages", order="asc", include_retracted=True))["items"]
    spoken = [message for message in log if message["content"]]
    assert [(message["role"], message["content"], message.get("retracted", False)) for message in spoken] == [
        ("user", FACT, False),
        ("assistant", "Reply 1", False),
        ("user", TOOL_QUESTION, False),
        ("tool", WEATHER, False),
        ("assistant", "Reply 3", False),
        ("user", REGENERATED, False),
        ("assistant", "Reply 4", True),
        ("assistant", "Reply 5", False),
        ("user", LATER_QUESTION, False),
        ("assistant", "Reply 6", False),
    ]
    assert (
        len({message["conversation_id"] for message in log[:-3]}) == 1
        and log[0]["conversation_id"] != log[-1]["conversation_id"]
    )
    [call] = (await user.lexical("Kyoto", filter={"role": "assistant"}))["items"]
    assert not call.get("retracted") and not model.refusals
    prompts = [json.dumps(request, ensure_ascii=False) for request in model.requests]
    assert len(prompts) == 6 and all(prompt.count(SYSTEM) == 1 and prompt.count(FACT) == 1 for prompt in prompts)
    assert prompts[4].count(WEATHER) == prompts[4].count(REGENERATED) == 1 and "Reply 4" not in prompts[4]


class StoryModel(Endpoint):
    """It calls the tool when asked for the weather, and otherwise numbers its replies. It refuses bad prompts."""

    def __init__(self):
        super().__init__()
        self.refusals = []

    def answer(self, body):
        api = _Responses if "input" in body else _Anthropic if "/messages" in self.paths[-1] else _Chat
        if problem := api.problem(body):
            self.refusals.append(problem)
            return failure(400, message=problem)
        last = json.dumps((body.get("input") or body["messages"])[-1])
        text = None if TOOL_QUESTION in last else f"Reply {len(self.requests)}"
        answer = api.answer(text, f"call_{uuid.uuid4().hex[:8]}")
        return api.events(answer, body) if body.get("stream") else Reply(answer)


class _Chat:
    @staticmethod
    def problem(body):
        roles = [message["role"] for message in body["messages"]]
        dialogue = roles[1:] if roles[0] == "system" else roles
        return ("system" in dialogue or dialogue[0] != "user" or malformed(body["messages"])) and f"bad order: {roles}"

    @staticmethod
    def answer(text, call_id):
        call = {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)}}
        message = {"role": "assistant", "content": text} | ({} if text else {"tool_calls": [call]})
        choice = {"index": 0, "message": message, "finish_reason": "stop" if text else "tool_calls"}
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}

    events = staticmethod(streamed)


class _Anthropic:
    @staticmethod
    def problem(body):
        messages = body["messages"]
        if messages[0]["role"] != "user" or any(message.keys() != {"role", "content"} for message in messages):
            return "bad messages"
        blocks = [message["content"] if isinstance(message["content"], list) else [] for message in messages]
        for before, own, message in zip([[], *blocks], blocks, messages, strict=False):
            calls = [block["id"] for block in before if block["type"] == "tool_use"]
            if calls != [block["tool_use_id"] for block in own if block["type"] == "tool_result"]:
                return "unmatched tool_use"
            if message["role"] not in ("user", "assistant") or (calls and before[0].get("signature") != "signed"):
                return "a call came back without its thinking"
        return None

    @staticmethod
    def answer(text, call_id):
        thinking = {"type": "thinking", "thinking": "Hmm", "signature": "signed"}
        call = {"type": "tool_use", "id": call_id, "name": "weather", "input": ARGUMENTS}
        content = [{"type": "text", "text": text}] if text else [thinking, call]
        ending = {"stop_reason": "end_turn" if text else "tool_use", "usage": {"input_tokens": 9, "output_tokens": 1}}
        return {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": content, **ending}

    @staticmethod
    def events(answer, _):
        yield {"type": "message_start", "message": answer | {"content": [], "stop_reason": None}}
        for index, block in enumerate(answer["content"]):
            pieces = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
            empty = dict.fromkeys(pieces, "") | ({"input": {}} if "input" in block else {})
            deltas = [{"type": f"{key}_delta", key: text} for key, text in pieces.items()]
            arguments = json.dumps(block["input"]) if "input" in block else ""
            deltas += [
                {"type": "input_json_delta", "partial_json": piece} for piece in (arguments[:4], arguments[4:]) if piece
            ]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": answer["stop_reason"]}, "usage": {"output_tokens": 1}}
        yield {"type": "message_stop"}


class _Responses:
    @staticmethod
    def problem(body):
        items = body["input"]
        types = [item.get("type", "message") for item in items]
        calls, outputs = ([item["call_id"] for item in items if item.get("type") == kind] for kind in _CALL_TYPES)
        if items[0].get("role") != "user" or any(item.get("role") in ("system", "tool") for item in items):
            return "bad roles"
        if any(kind == "function_call" and before != "reasoning" for before, kind in pairwise(types)):
            return "a call came back without its reasoning"
        return calls != outputs and "unmatched function_call"

    @staticmethod
    def answer(text, call_id):
        part = {"type": "output_text", "text": text, "annotations": []}
        message = {
            "type": "message",
            "id": f"msg_{call_id}",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
        reasoning = {"type": "reasoning", "id": f"rs_{call_id}", "summary": [], "encrypted_content": "sealed"}
        call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": "weather"}
        output = [reasoning, message if text else call | {"arguments": json.dumps(ARGUMENTS)}]
        fixed = {"object": "response", "created_at": 1, "model": "m", "tools": [], "tool_choice": "auto"}
        return {"id": f"resp_{call_id}", "status": "completed", "output": output, "parallel_tool_calls": True, **fixed}

    @staticmethod
    def events(answer, _):
        yield {"type": "response.created", "response": answer | {"output": [], "status": "in_progress"}}
        for index, item in enumerate(answer["output"]):
            for step in ("added", "done"):
                yield {"type": f"response.output_item.{step}", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": answer}


_CALL_TYPES = ("function_call", "function_call_output")
