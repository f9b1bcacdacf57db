"""The agent's loop: ask the model, run its tools, and stop at a checked view or the end of the budget."""

import time

from app.citations.claims import Checked, submission_in
from app.citations.evidence import Evidence
from app.citations.submit_tool import SUBMIT, repair_prompt
from app.errors import InvalidArgument
from app.models.chat import OUTPUT_ITEMS, ChatModel, Json, ModelError, Reply, ToolCall
from app.recall.agent import prompts
from app.recall.agent.budget import Budget, Meter
from app.recall.agent.opening import opening
from app.recall.agent.submission import SubmissionChecker
from app.recall.agent.toolbox import Toolbox, ToolResult
from app.recall.sources import Sources
from app.recall.task import Task
from app.search.ranking.ranker import Ranking
from app.text.json_text import dump_json
from app.text.tokens import count_tokens

_RESULT_TOKENS = 2000
_CALLS_PER_ROUND = 6
_MAX_IDLE_REPLIES = 2


class AgentRun:
    def __init__(self, model: ChatModel, sources: Sources, task: Task, budget: Budget) -> None:
        self.meter = Meter(budget)
        self.evidence = Evidence()
        self.cut_short = False
        self._model = model
        self._sources = sources
        self._task = task
        self._toolbox = Toolbox(sources, task, self.evidence)
        self._checker = SubmissionChecker(sources.reader, task, self.evidence)
        self._messages: list[Json] = []
        self._submitted: Json | None = None  # A view that has had its one chance of repair.
        self._idle_replies = 0
        self._longest_prompt = 0

    async def view(self, ranking: Ranking) -> Checked | None:
        """Runs the loop to a checked view. Returns None if the budget ran out with no view. Raises ModelError."""
        await self._open(ranking)
        try:
            while not (limit := self.meter.exhausted_limit(self._prompt_tokens())):
                if checked := await self._round(last=False):
                    return checked
            self.cut_short = True
            self._task.warn(f"The budget ran out ({limit}), so the view may be incomplete.")
            self._tell(prompts.LAST_CHANCE)
            if checked := await self._round(last=True):
                return checked
        except ModelError as error:
            if self._submitted is None:
                raise
            self._task.warn(f"The model failed while repairing its view. {error.message}")
        return None if self._submitted is None else await self._checker.check(self._submitted)

    async def _open(self, ranking: Ranking) -> None:
        task, request = self._task, self._task.request
        self._messages = [
            {"role": "system", "content": prompts.system_prompt(task.skill, task.catalogue.skills.values())}
        ]
        asked = "\n".join([*task.conversation_hints(), request.question])
        room = self.meter.first_room(self._prompt_tokens() + count_tokens(asked))
        evidence = await opening(self._sources, task, self.evidence, ranking, room)
        hints = [*task.scope_hints(), *task.conversation_hints()]
        if ranking.coverage.pending or ranking.coverage.failed or not ranking.is_by_meaning:
            hints.append("Search by meaning is incomplete just now.")
        self._tell(prompts.first_prompt(request.question, task.now, evidence, hints, request.max_tokens))

    async def _round(self, last: bool) -> Checked | None:
        """Asks the model once and acts on its reply. Returns the view if the reply ends the run."""
        reply = await self._ask(last)
        self._messages.append(reply.message)
        if reply.calls:
            return await self._answer_calls(reply, last)
        if arguments := submission_in(reply.text):
            outcome = await self._submit(arguments, last)
            if isinstance(outcome, Checked):
                return outcome
            self._tell(outcome.text)
            return None
        self._idle_replies += 1
        if self._idle_replies > _MAX_IDLE_REPLIES:
            cause = "was cut off (QUOTH_LLM_MAX_OUTPUT_TOKENS)" if reply.cut_short else "held no tool call and no view"
            raise ModelError(f"The chat model's reply {cause}, {self._idle_replies} times.")
        self._tell(prompts.CUT_SHORT if reply.cut_short else prompts.USE_A_TOOL)
        return None

    async def _ask(self, last: bool) -> Reply:
        began, estimate = time.monotonic(), self._prompt_tokens()
        arguments = {"round": self.meter.usage.model_calls + 1}
        try:
            reply = await self._model.complete(self._messages, self._toolbox.definitions(last), self.meter.seconds_left)
        except ModelError as error:
            self._task.record("model", began, arguments, error=error.message)
            raise
        completion = reply.completion_tokens or count_tokens(dump_json(reply.message))
        self.meter.charge(reply.prompt_tokens or estimate, completion, time.monotonic() - began)
        self._task.record("model", began, arguments)
        if reply.prompt_tokens and not last:
            self._notice_truncation(reply.prompt_tokens)
        return reply

    def _notice_truncation(self, prompt_tokens: int) -> None:
        # Our prompts only grow. Ollama drops what exceeds its context, and says nothing.
        if prompt_tokens < self._longest_prompt and len(self._task.skills) == 1:
            self._task.warn("The endpoint seems to cut long prompts. Set QUOTH_LLM_CONTEXT_TOKENS to its context size.")
        self._longest_prompt = max(self._longest_prompt, prompt_tokens)

    async def _answer_calls(self, reply: Reply, last: bool) -> Checked | None:
        """Runs the reply's tool calls. Every call gets a result, or the provider would refuse the next request."""
        results: dict[str, str] = {}
        # A view goes first: it was written without the results of the calls beside it.
        view = next((call for call in reply.calls if call.name == SUBMIT), None)
        if view:
            outcome = await self._submit(view.arguments, last)
            if isinstance(outcome, Checked):
                return outcome
            results[view.id] = outcome.text
        searches = [] if last else [call for call in reply.calls if call.name != SUBMIT][:_CALLS_PER_ROUND]
        room = min(_RESULT_TOKENS, self.meter.room(self._prompt_tokens()) // max(1, len(searches)))
        for call in searches:
            results[call.id] = await self._run_tool(call, room)
        for call in reply.calls:
            text = results.get(call.id, "Error: not run. Make fewer calls at once.")
            cut = f"\n{prompts.CUT_SHORT}" if reply.cut_short and call.arguments is None else ""
            self._messages.append({"role": "tool", "tool_call_id": call.id, "content": text + cut})
        return None

    async def _run_tool(self, call: ToolCall, room: int) -> str:
        began = time.monotonic()
        result = await self._toolbox.run(call, room)
        self._task.record(call.name[:60], began, call.arguments or {}, result.hits, result.error)
        return result.text

    async def _submit(self, arguments: Json | None, last: bool) -> Checked | ToolResult:
        """Returns the final view, or else what to tell the model. The trace gets counts, never unchecked claims."""
        began = time.monotonic()
        try:
            checked = await self._checker.check(arguments)
        except InvalidArgument as error:
            self._task.record(SUBMIT, began, {}, error=error.message)
            return ToolResult(f"Error: {error.message}")
        cited = list(dict.fromkeys(citation.message_id for claim in checked.claims for citation in claim.citations))
        counts = {"accepted_claims": len(checked.claims), "problems": len(checked.problems)}
        self._task.record(SUBMIT, began, counts, cited, "The view failed its check." if checked.problems else None)
        if not checked.problems or last or self._submitted is not None:
            return checked
        self._submitted = arguments
        return ToolResult(repair_prompt(checked.problems))

    def _tell(self, text: str) -> None:
        # Some chat templates refuse two user turns in a row.
        if self._messages[-1]["role"] == "user":
            text = f"{self._messages.pop()['content']}\n\n{text}"
        self._messages.append({"role": "user", "content": text})

    def _prompt_tokens(self) -> int:
        # Two thirds for the definitions, where runs of JSON punctuation merge into single tokens.
        tools = 2 * count_tokens(dump_json(self._toolbox.definitions())) // 3
        return tools + sum(
            count_tokens(str(value)) + 1
            for message in self._messages
            for key, value in message.items()
            if key != OUTPUT_ITEMS
        )
