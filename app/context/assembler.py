"""Reads the parts of a context, all at once."""

import asyncio
from dataclasses import dataclass

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.context.continuation import Continuation
from app.context.finding import EvidenceFinder, FoundEvidence
from app.context.history import History
from app.context.inventory import Inventory, read_inventory
from app.context.layout import AssembledContext, ContextParts, Layout
from app.context.note_blocks import NoteBlocks, no_notes, read_note_blocks
from app.context.schemas import ContextRequest
from app.context.window import Window
from app.context.window_reader import read_window
from app.context.working_memory_part import WorkingMemoryPart, read_working_memory
from app.db.pool import Database
from app.log.fields import check_id_length, check_query_length
from app.log.read import MessageReader
from app.log.visibility import Filter, Visibility
from app.notes.notes import Notes
from app.observations.observations import CurrentObservations, Observations
from app.offload import in_thread
from app.profile.profiles import Profiles, ProfileView
from app.settings import Settings
from app.text.fences import Fences
from app.working_memory.keeper import WorkingMemory

_DEFAULT_TOKENS = 8000


@dataclass(frozen=True)
class ContextAssembler:
    settings: Settings
    db: Database
    reader: MessageReader
    finder: EvidenceFinder
    profiles: Profiles
    memory: WorkingMemory
    observations: Observations
    notes: Notes
    fences: Fences

    async def assemble(
        self, user_id: AuthorisedId, grant: Grant, request: ContextRequest, continuation: Continuation
    ) -> AssembledContext:
        """Reads the parts and fits them to the budget. `grant` authorises reading another user's working memory."""
        check_id_length(request.conversation_id, "conversation_id", self.settings)
        check_query_length(request.query or "", "query", self.settings)
        memory_owner = grant.authorise((request.working_memory and request.working_memory.user_id) or user_id)
        inventory = await read_inventory(self.db, user_id)
        as_of = request.as_of or continuation.recalls_as_of
        (window, observed), working_memory, notes, (evidence, profile) = await asyncio.gather(
            self._history(user_id, request, continuation, inventory),
            self._working_memory_part(memory_owner, request, inventory.has_working_memory or memory_owner != user_id),
            self._note_blocks(user_id, request, inventory),
            self._evidence_and_profile(user_id, request.model_copy(update={"as_of": as_of})),
        )
        if evidence:
            await self.finder.add_neighbours(evidence, window.seqs)
        parts = ContextParts(window, observed, working_memory, notes, evidence, profile)
        budget = self._budget(request, observed)
        return await in_thread(
            parts.effort, lambda: Layout(parts).assemble(request, budget, self.fences, inventory.read_at)
        )

    def _budget(self, request: ContextRequest, observed: CurrentObservations | None) -> int:
        for_observing = observed.most_raw + self.settings.reflect_tokens if observed else 0
        return request.max_tokens or _DEFAULT_TOKENS + for_observing

    async def _history(
        self, user_id: AuthorisedId, request: ContextRequest, continuation: Continuation, inventory: Inventory
    ) -> tuple[Window, CurrentObservations | None]:
        observed, was_requested = None, "observations" in request.model_fields_set
        if (options := request.observations) and (was_requested or inventory.has_observations):
            by_user = (options.scope or self.settings.observe_scope) == "user"
            subject = "" if by_user else request.conversation_id or ""
            observed = await self.observations.current(user_id, subject, was_requested, request.as_of, request.wait_ms)
        if request.last_messages == 0:
            return Window(unquoted_seqs=continuation.unquoted_seqs), observed
        visible = Visibility(user_id, as_of=request.as_of).narrowed(Filter(conversation_id=request.conversation_id))
        history = History(self.reader, visible, self._budget(request, observed), continuation.ends_before)
        return await read_window(history, request.last_messages, observed, continuation), observed

    async def _working_memory_part(
        self, user_id: AuthorisedId, request: ContextRequest, may_exist: bool
    ) -> WorkingMemoryPart | None:
        options = request.working_memory
        return await read_working_memory(self.memory, user_id, request, options, may_exist) if options else None

    async def _note_blocks(
        self, user_id: AuthorisedId, request: ContextRequest, inventory: Inventory
    ) -> NoteBlocks | None:
        if not request.notes:
            return None
        if not inventory.has_notes:
            return no_notes()
        return await read_note_blocks(self.notes, user_id, request, request.notes)

    async def _evidence_and_profile(
        self, user_id: AuthorisedId, request: ContextRequest
    ) -> tuple[FoundEvidence | None, ProfileView | None]:
        """Reads these one after the other, so that the tuned model reads the newest messages only once."""
        options, evidence = request.semantic_recall, None
        visible = Visibility(user_id, as_of=request.as_of).narrowed(options.filter if options else None)
        if options and options.top_k != 0 and request.query and request.query.strip():
            scope = Filter(conversation_id=request.conversation_id) if options.scope == "conversation" else None
            evidence = await self.finder.find(visible.narrowed(scope), request, options)
        if not (profile_options := request.profile_options):
            return evidence, None
        return evidence, await self.profiles.view(visible, profile_options.max_tokens, follows_search=bool(evidence))
