"""The first step of a turn. It changes nothing, so a turn that fails or is abandoned leaves no trace."""

import uuid
from dataclasses import dataclass
from functools import partial

from app import formats
from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.context.assembler import ContextAssembler
from app.context.exchanges import Exchange
from app.context.layout import Assembled
from app.db.cursors import Cursors
from app.db.pool import Database
from app.formats.fingerprint import BLANK
from app.formats.openai_responses import item_role
from app.formats.utterance import Json
from app.log.append import Appender, first_warnings
from app.log.fields import check_id_length
from app.log.loading import attach, by_seq
from app.log.message import Message
from app.offload import in_thread, json_effort
from app.settings import Settings
from app.turn import prompt
from app.turn.framing import Frame, frame
from app.turn.placing import ConversationFinder, Place
from app.turn.prompt import Entry
from app.turn.replay import replayed_calls, replayed_exchange
from app.turn.schemas import PreparedTurn, TurnRequest
from app.turn.sent import Sent, read_sent
from app.turn.ticket import Ticket


@dataclass(frozen=True)
class TurnPreparer:
    db: Database
    settings: Settings
    cursors: Cursors
    appender: Appender
    placer: ConversationFinder
    assembler: ContextAssembler

    async def prepare(self, user_id: AuthorisedId, grant: Grant, request: TurnRequest) -> PreparedTurn:
        check_id_length(request.conversation_id, "conversation_id", self.settings)
        reading = partial(read_sent, request.messages, request.system, self.appender.drafter(user_id), self.settings)
        sent = await in_thread(json_effort([request.system, request.messages]), reading)
        sent, place = await self._placed(user_id, request, sent)
        framed = frame(request, place, sent.rows, self.settings.max_query_chars)
        assembled = await self.assembler.assemble(user_id, grant, framed.request, framed.continuation)
        entries, memory = await self._dialogue(user_id, request, sent, place, framed, assembled)
        # A system message that an app stored in the conversation joins the one that leads the prompt.
        stored = [exchange.chat[0] for exchange in assembled.exchanges if not prompt.is_dialogue(exchange)]
        instructions = [*sent.instructions, *(each for each in stored if each not in sent.instructions)]
        entries, system = prompt.with_system(entries, request.system, instructions, memory, request.format)
        context, new = assembled.context, sent.indexes_from(place.alignment.first_new)
        return PreparedTurn.model_construct(
            turn=_ticket(place, assembled).sealed(self.cursors, user_id),
            conversation_id=place.conversation_id,
            messages=[entry.message for entry in entries],
            system=system,
            memory=memory,
            sources=[entry.source for entry in entries],
            new=[index for index in new if index not in sent.unstorable],
            replaces=[row.message_id for row in place.alignment.replaced],
            tools=context.tools,
            working_memory=context.working_memory,
            sections=context.sections,
            warnings=first_warnings([*place.warnings, *sent.warnings, *context.warnings]),
        )

    async def _placed(self, user_id: AuthorisedId, request: TurnRequest, sent: Sent) -> tuple[Sent, Place]:
        """A prompt that ends on the assistant has a prefill, unless that is the stored reply and is to be continued."""
        if sent.rows and sent.rows[-1].role == "assistant":
            unfilled = sent.without_prefill()
            place = await self.placer.place(user_id, request, unfilled.rows)
            live = [row.fingerprint for row in place.stored if row.state == "live"]
            if sent.rows[-1].fingerprint not in live[-1:]:
                return unfilled, place
        return sent, await self.placer.place(user_id, request, sent.rows)

    async def _dialogue(
        self, user_id: AuthorisedId, request: TurnRequest, sent: Sent, place: Place, framed: Frame, assembled: Assembled
    ) -> tuple[list[Entry], str]:
        """The messages after the system prompt, and the memory that is left for that."""
        position, window = prompt.take_over(framed.first_own, sent, place.alignment, assembled.exchanges)
        replayed = await self._replayed(user_id, request, place, framed, list(filter(prompt.is_dialogue, window)))
        entries = prompt.opening_on_user([*replayed, *prompt.own_entries(sent, position)], request.format)
        stable, found = assembled.stable_memory, assembled.found_memory
        keeps_prefix = assembled.window_grows or not (replayed or position)
        may_follow = found and keeps_prefix and request.evidence_in == "auto"
        if may_follow and (placed := prompt.with_evidence(entries, found, request.format)):
            return placed, stable
        return entries, "\n\n".join(filter(None, [stable, found]))

    async def _replayed(
        self, user_id: AuthorisedId, request: TurnRequest, place: Place, framed: Frame, window: list[Exchange]
    ) -> list[Entry]:
        format, awaiting = formats.FORMATS[request.format], [row.seq for row in framed.awaiting]
        attached = [message.seq for exchange in window for message in exchange.sources if message.extra]
        reasoning = [row.seq for row in place.stored if row.fingerprint in BLANK and row.state == "live"]
        earliest = min(attached, default=0) - len(reasoning)
        wanted = [*attached, *(seq for seq in reasoning if attached and seq >= earliest)]
        whole = await self._whole(user_id, [*awaiting, *sorted(wanted, reverse=True)])

        def replay() -> list[Entry]:
            messages = [message for exchange in window for message in replayed_exchange(exchange, whole, format)]
            messages += replayed_calls([whole[seq] for seq in awaiting if seq in whole], format)
            return [Entry(message, _role_of(message)) for message in messages]

        return await in_thread(json_effort([message.as_stored for message in whole.values()]), replay)

    async def _whole(self, user_id: AuthorisedId, seqs: list[int]) -> dict[int, Message]:
        """As many of the first as one request may read. The others' images are replayed as marks."""
        messages = await by_seq(self.db, user_id, seqs)
        await attach(self.db, list(messages.values()))
        return {seq: message for seq, message in messages.items() if not message.unread_bytes}


def _role_of(message: Json) -> str:
    return formats.read({"role": item_role(message), **message}).role


def _ticket(place: Place, assembled: Assembled) -> Ticket:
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
