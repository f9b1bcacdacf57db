"""The first step of a turn. It changes nothing, so a turn that fails or is abandoned leaves no trace."""

import uuid
from dataclasses import dataclass
from functools import partial

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.context.assembler import ContextAssembler
from app.context.layout import AssembledContext
from app.db.cursors import Cursors
from app.db.pool import Database
from app.formats import FORMATS
from app.log.append import Appender, first_warnings
from app.log.fields import check_id_length
from app.offload import in_thread, json_effort
from app.settings import Settings
from app.turn.framing import frame_turn
from app.turn.placing import ConversationFinder, TurnPlace
from app.turn.prompt import build_prompt, divide_dialogue
from app.turn.replay import replay
from app.turn.schemas import PreparedTurn, TurnRequest
from app.turn.sent import CallerPrompt, read_sent
from app.turn.ticket import Ticket


@dataclass(frozen=True)
class TurnPreparer:
    db: Database
    settings: Settings
    cursors: Cursors
    appender: Appender
    finder: ConversationFinder
    assembler: ContextAssembler

    async def prepare(self, user_id: AuthorisedId, grant: Grant, request: TurnRequest) -> PreparedTurn:
        """Returns the prompt for the caller's model, and a ticket with which to commit the turn."""
        check_id_length(request.conversation_id, "conversation_id", self.settings)
        read = partial(read_sent, request.messages, request.system, self.appender.drafter(user_id), self.settings)
        sent = await in_thread(json_effort([request.system, request.messages]), read)
        sent, place = await self._locate(user_id, request, sent)

        frame = frame_turn(request, place, sent.rows, self.settings.max_query_chars)
        assembled = await self.assembler.assemble(user_id, grant, frame.request, frame.continuation)
        first_sent, window = divide_dialogue(frame.first_sent, sent, place.alignment, assembled.exchanges)
        replayed = await replay(self.db, user_id, window, frame.open_calls, place.stored, FORMATS[request.format])
        prompt = build_prompt(request, assembled, replayed, sent, first_sent)

        context = assembled.context
        return PreparedTurn.model_construct(
            turn=_ticket(place, assembled).sealed(self.cursors, user_id),
            conversation_id=place.conversation_id,
            messages=[entry.message for entry in prompt.entries],
            system=prompt.system,
            memory=prompt.memory,
            sources=[entry.source for entry in prompt.entries],
            new=[index for index in sent.indexes_from(place.alignment.first_new) if index not in sent.unstorable],
            replaces=[row.message_id for row in place.alignment.replaced],
            tools=context.tools,
            working_memory=context.working_memory,
            sections=context.sections,
            warnings=first_warnings([*place.warnings, *sent.warnings, *context.warnings]),
        )

    async def _locate(
        self, user_id: AuthorisedId, request: TurnRequest, sent: CallerPrompt
    ) -> tuple[CallerPrompt, TurnPlace]:
        """Returns the caller's prompt with any prefill set aside, and its place in the log.

        An assistant's message at the end is a prefill, unless it is the last stored reply, which is to be continued.
        """
        if sent.rows and sent.rows[-1].role == "assistant":
            without_prefill = sent.without_prefill()
            place = await self.finder.place(user_id, request, without_prefill.rows)
            last_live = next((row for row in reversed(place.stored) if row.state == "live"), None)
            if not last_live or last_live.fingerprint != sent.rows[-1].fingerprint:
                return without_prefill, place
        return sent, await self.finder.place(user_id, request, sent.rows)


def _ticket(place: TurnPlace, assembled: AssembledContext) -> Ticket:
    assert assembled.context.read_at
    return Ticket(
        key=uuid.uuid4().hex,
        conversation_id=place.conversation_id,
        read_at=assembled.context.read_at,
        fork=place.alignment.fork.order if place.alignment.fork else None,
        last_seen_seq=max((row.seq for row in place.stored), default=0),
        replaces=bool(place.alignment.replaced),
        was_erased=place.was_erased,
    )
