"""Any OpenAI-compatible endpoint for chat completions or responses, through the `openai` SDK.

Only what all of them share is sent: plain tools, no `tool_choice`, no response format, no temperature.
"""

import asyncio
import os
import random
import re
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import openai

from app.metrics import MODEL_TOKENS, model_call
from app.models.chat import Json, ModelError, ModelTimeout, ModelUnavailable, Reply
from app.models.chat_replies import read_failure, read_reply, read_response
from app.models.endpoint import is_local, split_base_url
from app.models.responses_api import STATELESS, flat_tools, input_items, renamed_fields
from app.settings import Settings

_RETRIES = 2
_FIRST_WAIT_SECONDS = 0.5
# A caller is waiting, and has the extractive view to fall back on.
_LONGEST_WAIT_SECONDS = 8
_CONNECT_SECONDS = 5
_NEEDS_RESPONSES = re.compile(r"v1/responses|responses api|reasoning_effort", re.IGNORECASE)


class ChatClient:
    def __init__(self, settings: Settings) -> None:
        given_url, self._model = settings.llm_base_url or "", settings.llm_model or ""
        base_url, query = split_base_url(given_url)
        names_responses = urlsplit(given_url).path.endswith("/responses")
        self._operator_fields = settings.llm_extra_body
        cap_field = "max_completion_tokens" if urlsplit(base_url).hostname == "api.openai.com" else "max_tokens"
        self._default_fields: Json = {cap_field: settings.llm_max_output_tokens}
        self._max_output_tokens = settings.llm_max_output_tokens
        self._may_switch = settings.llm_api == "auto"
        self._uses_responses = settings.llm_api == "responses" or (self._may_switch and names_responses)
        key = settings.llm_api_key.get_secret_value() if settings.llm_api_key else "none"
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            default_query=query,
            api_key=key,
            default_headers={**_without_ambient_headers(), "Authorization": f"Bearer {key}"},
            # The SDK's retries would sleep past our deadline, and also retry an empty account.
            max_retries=0,
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAsyncHttpxClient(trust_env=not is_local(base_url), follow_redirects=False),
        )

    async def complete(self, messages: Sequence[Json], tools: Sequence[Json], seconds: float) -> Reply:
        deadline = time.monotonic() + seconds
        attempt = 0
        while True:
            try:
                async with asyncio.timeout(deadline - time.monotonic()):
                    return await self._counted_request(messages, tools)
            except TimeoutError:
                raise ModelTimeout("The chat model did not answer in time (QUOTH_RECALL_MAX_SECONDS).") from None
            except ModelError as error:
                wait = error.retry_after or _FIRST_WAIT_SECONDS * 2**attempt * random.uniform(0.5, 1)
                attempt += 1
                longest = min(_LONGEST_WAIT_SECONDS, (deadline - time.monotonic()) / 2)
                if not error.transient or attempt > _RETRIES or wait > longest:
                    raise
            await asyncio.sleep(wait)

    async def close(self) -> None:
        await self._client.close()

    async def _counted_request(self, messages: Sequence[Json], tools: Sequence[Json]) -> Reply:
        with model_call("chat"):
            reply = await self._request(messages, tools)
        MODEL_TOKENS.labels("prompt").inc(max(0, reply.prompt_tokens or 0))
        MODEL_TOKENS.labels("completion").inc(max(0, reply.completion_tokens or 0))
        return reply

    async def _request(self, messages: Sequence[Json], tools: Sequence[Json]) -> Reply:
        # Another request may adapt these while this one waits, so what this one sends is remembered.
        sent_fields, uses_responses = self._default_fields, self._uses_responses
        send = self._response if uses_responses else self._completion
        try:
            return await send(messages, tools)
        except openai.APIStatusError as error:
            if not uses_responses and self._adapt(sent_fields, error.status_code, error.response.text):
                return await self._request(messages, tools)
            raise read_failure(error.status_code, error.response.text, error.response.headers) from None
        except openai.APIConnectionError as error:
            cause = type(error.__cause__ or error).__name__
            message = f"The chat endpoint cannot be reached ({cause}). Check QUOTH_LLM_BASE_URL."
            raise ModelUnavailable(message, transient=True) from None

    async def _completion(self, messages: Sequence[Any], tools: Sequence[Any]) -> Reply:
        # The raw body, because the typed one cannot show what is missing from it.
        response = await self._client.chat.completions.with_raw_response.create(
            model=self._model,
            messages=messages,
            tools=tools or openai.omit,
            extra_body=_without_nulls(self._default_fields | self._operator_fields),
        )
        return read_reply(response.text)

    async def _response(self, messages: Sequence[Json], tools: Sequence[Json]) -> Reply:
        fields = STATELESS | {"max_output_tokens": self._max_output_tokens} | renamed_fields(self._operator_fields)
        response = await self._client.responses.with_raw_response.create(
            model=self._model,
            input=input_items(messages),
            tools=flat_tools(tools) or openai.omit,
            extra_body=_without_nulls(fields),
        )
        return read_response(response.text)

    def _adapt(self, sent_fields: Json, status: int, refusal: str) -> bool:
        """Change what is sent, as the refusal of a completion asks, and return whether to try again.

        Not all gateways have the Responses API, so switching to it comes last.
        """
        if status == 400 and (adapted := _adapted(sent_fields, refusal)) != sent_fields:
            self._default_fields = adapted
            return True
        if self._may_switch and status in (400, 404) and _NEEDS_RESPONSES.search(refusal):
            self._uses_responses = True
        return self._uses_responses


def _without_nulls(fields: Json) -> Json:
    """Leave out the fields that are null, which is how an operator removes one."""
    return {key: value for key, value in fields.items() if value is not None}


def _adapted(fields: Json, refusal: str) -> Json:
    """The fields with the change that a refusal asks for, if any.

    OpenAI's newer models, also behind gateways, name what they need. Each change happens once.
    """
    if "max_tokens" in fields and "max_completion_tokens" in refusal:
        return {"max_completion_tokens" if key == "max_tokens" else key: value for key, value in fields.items()}
    if "reasoning_effort" in refusal:
        return fields | {"reasoning_effort": "none"}
    return fields


def _without_ambient_headers() -> dict[str, Any]:
    """Cancel the headers that the SDK takes from OPENAI_* variables, which were not meant for this endpoint."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    names = ["OpenAI-Organization", "OpenAI-Project", *custom]
    return {name: openai.omit for name in names if name and name.lower() != "authorization"}
