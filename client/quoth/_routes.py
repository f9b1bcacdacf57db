"""Written by scripts/generate_client.py from the OpenAPI document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from quoth import models
from quoth._flows import Flow, Items, iteration, operation
from quoth._transport import OMIT, Call, Fields, Omit, Time, Transport, new_key


class Routes(Transport):
    @operation
    def append_messages(
        self,
        user_id: str,
        items: Sequence[Fields],
        *,
        idempotency_key: str | Omit | None = OMIT,
        unless_erased_since: Time | Omit | None = OMIT,
    ) -> Flow[models.BatchResult]:
        """Store all of the items or none. A known id is ignored if its message is the same, and a 409 if
        not."""
        return self._call(
            models.BatchResult,
            Call(
                "POST",
                "/v1/users/{user_id}/messages:batch",
                repeatable=True,
                ids={"user_id": user_id},
                headers={"idempotency-key": new_key(idempotency_key)},
                body={"items": items, "unless_erased_since": unless_erased_since},
            ),
        )

    @operation
    def retract_messages(self, user_id: str, message_ids: Sequence[str]) -> Flow[models.RetractionResult]:
        """Take messages out of searches, views, contexts and observations. They stay in the record."""
        return self._call(
            models.RetractionResult,
            Call(
                "POST",
                "/v1/users/{user_id}/messages:retract",
                repeatable=False,
                ids={"user_id": user_id},
                body={"message_ids": message_ids},
            ),
        )

    @operation
    def reinstate_messages(self, user_id: str, message_ids: Sequence[str]) -> Flow[models.RetractionResult]:
        """Undo a retraction."""
        return self._call(
            models.RetractionResult,
            Call(
                "POST",
                "/v1/users/{user_id}/messages:reinstate",
                repeatable=False,
                ids={"user_id": user_id},
                body={"message_ids": message_ids},
            ),
        )

    @operation
    def list_messages(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        cursor: str | Omit | None = OMIT,
        since: Time | Omit | None = OMIT,
        until: Time | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
        include_retracted: bool | Omit = OMIT,
        role: Literal["user", "assistant", "system", "developer", "tool"] | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        order: Literal["desc", "asc"] | Omit = OMIT,
    ) -> Flow[models.MessagePage]:
        """Messages by time, and by arrival within one time. A page of large messages holds fewer than
        `page_size`."""
        return self._call(
            models.MessagePage,
            Call(
                "GET",
                "/v1/users/{user_id}/messages",
                repeatable=True,
                ids={"user_id": user_id},
                query={
                    "page_size": page_size,
                    "cursor": cursor,
                    "since": since,
                    "until": until,
                    "as_of": as_of,
                    "include_retracted": include_retracted,
                    "role": role,
                    "conversation_id": conversation_id,
                    "order": order,
                },
            ),
        )

    @iteration
    def iter_messages(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        since: Time | Omit | None = OMIT,
        until: Time | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
        include_retracted: bool | Omit = OMIT,
        role: Literal["user", "assistant", "system", "developer", "tool"] | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        order: Literal["desc", "asc"] | Omit = OMIT,
    ) -> Items[models.Message]:
        """Every item of `list_messages`, page after page."""
        return self._pages(
            models.MessagePage,
            Call(
                "GET",
                "/v1/users/{user_id}/messages",
                repeatable=True,
                ids={"user_id": user_id},
                query={
                    "page_size": page_size,
                    "since": since,
                    "until": until,
                    "as_of": as_of,
                    "include_retracted": include_retracted,
                    "role": role,
                    "conversation_id": conversation_id,
                    "order": order,
                },
            ),
        )

    @operation
    def erase_messages(
        self,
        user_id: str,
        *,
        since: Time | Omit | None = OMIT,
        until: Time | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        import_id: str | Omit | None = OMIT,
        dry_run: bool | Omit = OMIT,
    ) -> Flow[models.ErasedMessages]:
        """Erase the messages from before a time, or those of an import. It cannot be undone."""
        return self._call(
            models.ErasedMessages,
            Call(
                "DELETE",
                "/v1/users/{user_id}/messages",
                repeatable=False,
                ids={"user_id": user_id},
                query={
                    "since": since,
                    "until": until,
                    "conversation_id": conversation_id,
                    "import_id": import_id,
                    "dry_run": dry_run,
                },
            ),
        )

    @operation
    def get_message(self, user_id: str, message_id: str) -> Flow[models.Message]:
        """A message by its id, even one that was retracted."""
        return self._call(
            models.Message,
            Call(
                "GET",
                "/v1/users/{user_id}/messages/{message_id}",
                repeatable=True,
                ids={"user_id": user_id, "message_id": message_id},
            ),
        )

    @operation
    def erase_message(self, user_id: str, message_id: str) -> Flow[models.Erased]:
        """DELETE /v1/users/{user_id}/messages/{message_id}"""
        return self._call(
            models.Erased,
            Call(
                "DELETE",
                "/v1/users/{user_id}/messages/{message_id}",
                repeatable=False,
                ids={"user_id": user_id, "message_id": message_id},
            ),
        )

    @operation
    def get_neighbors(
        self,
        user_id: str,
        message_id: str,
        *,
        as_of: Time | Omit | None = OMIT,
        include_retracted: bool | Omit = OMIT,
        before: int | Omit = OMIT,
        after: int | Omit = OMIT,
        scope: Literal["user", "conversation"] | Omit = OMIT,
    ) -> Flow[models.Neighbors]:
        """A message with those around it."""
        return self._call(
            models.Neighbors,
            Call(
                "GET",
                "/v1/users/{user_id}/messages/{message_id}/neighbors",
                repeatable=True,
                ids={"user_id": user_id, "message_id": message_id},
                query={
                    "as_of": as_of,
                    "include_retracted": include_retracted,
                    "before": before,
                    "after": after,
                    "scope": scope,
                },
            ),
        )

    @operation
    def list_users(
        self, *, page_size: int | Omit = OMIT, cursor: str | Omit | None = OMIT, prefix: str | Omit = OMIT
    ) -> Flow[models.UserSummaryPage]:
        """GET /v1/users"""
        return self._call(
            models.UserSummaryPage,
            Call(
                "GET", "/v1/users", repeatable=True, query={"page_size": page_size, "cursor": cursor, "prefix": prefix}
            ),
        )

    @iteration
    def iter_users(self, *, page_size: int | Omit = OMIT, prefix: str | Omit = OMIT) -> Items[models.UserSummary]:
        """Every item of `list_users`, page after page."""
        return self._pages(
            models.UserSummaryPage,
            Call("GET", "/v1/users", repeatable=True, query={"page_size": page_size, "prefix": prefix}),
        )

    @operation
    def list_conversations(
        self, user_id: str, *, page_size: int | Omit = OMIT, cursor: str | Omit | None = OMIT
    ) -> Flow[models.ConversationSummaryPage]:
        """The most recently active first."""
        return self._call(
            models.ConversationSummaryPage,
            Call(
                "GET",
                "/v1/users/{user_id}/conversations",
                repeatable=True,
                ids={"user_id": user_id},
                query={"page_size": page_size, "cursor": cursor},
            ),
        )

    @iteration
    def iter_conversations(self, user_id: str, *, page_size: int | Omit = OMIT) -> Items[models.ConversationSummary]:
        """Every item of `list_conversations`, page after page."""
        return self._pages(
            models.ConversationSummaryPage,
            Call(
                "GET",
                "/v1/users/{user_id}/conversations",
                repeatable=True,
                ids={"user_id": user_id},
                query={"page_size": page_size},
            ),
        )

    @operation
    def get_conversation(self, user_id: str, conversation_id: str) -> Flow[models.Conversation]:
        """Ask this before you store a conversation's earlier history, so that you bring back nothing that was
        erased."""
        return self._call(
            models.Conversation,
            Call(
                "GET",
                "/v1/users/{user_id}/conversations/{conversation_id}",
                repeatable=True,
                ids={"user_id": user_id, "conversation_id": conversation_id},
            ),
        )

    @operation
    def erase_conversation(self, user_id: str, conversation_id: str) -> Flow[models.Erased]:
        """DELETE /v1/users/{user_id}/conversations/{conversation_id}"""
        return self._call(
            models.Erased,
            Call(
                "DELETE",
                "/v1/users/{user_id}/conversations/{conversation_id}",
                repeatable=False,
                ids={"user_id": user_id, "conversation_id": conversation_id},
            ),
        )

    @operation
    def get_activity(
        self,
        user_id: str,
        *,
        since: Time | Omit | None = OMIT,
        until: Time | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        buckets: int | Omit = OMIT,
    ) -> Flow[models.Activity]:
        """How many messages there are over time."""
        return self._call(
            models.Activity,
            Call(
                "GET",
                "/v1/users/{user_id}/activity",
                repeatable=True,
                ids={"user_id": user_id},
                query={"since": since, "until": until, "conversation_id": conversation_id, "buckets": buckets},
            ),
        )

    @operation
    def erase_user(self, user_id: str) -> Flow[models.Erased]:
        """Erase all of a user's messages, and everything derived from them. It cannot be undone."""
        return self._call(
            models.Erased, Call("DELETE", "/v1/users/{user_id}", repeatable=False, ids={"user_id": user_id})
        )

    @operation
    def recall(
        self,
        user_id: str,
        question: str,
        *,
        as_of: Time | Omit | None = OMIT,
        now: Time | Omit | None = OMIT,
        timezone: str | Omit | None = OMIT,
        filter: Fields | Omit | None = OMIT,
        skill: str | Omit | None = OMIT,
        mode: Literal["auto", "agent", "extractive"] | Omit = OMIT,
        max_tokens: int | Omit = OMIT,
        conversation_id: str | Omit | None = OMIT,
    ) -> Flow[models.RecallResult]:
        """A memory view for a question. Every claim in it carries a quote from a stored message."""
        return self._call(
            models.RecallResult,
            Call(
                "POST",
                "/v1/recall",
                repeatable=True,
                headers={"x-user-id": user_id},
                body={
                    "question": question,
                    "as_of": as_of,
                    "now": now,
                    "timezone": timezone,
                    "filter": filter,
                    "skill": skill,
                    "mode": mode,
                    "max_tokens": max_tokens,
                    "conversation_id": conversation_id,
                },
            ),
        )

    @operation
    def list_skills(self) -> Flow[models.SkillList]:
        """GET /v1/skills"""
        return self._call(models.SkillList, Call("GET", "/v1/skills", repeatable=True))

    @operation
    def search(
        self,
        user_id: str,
        query_text: str,
        *,
        as_of: Time | Omit | None = OMIT,
        now: Time | Omit | None = OMIT,
        timezone: str | Omit | None = OMIT,
        filter: Fields | Omit | None = OMIT,
        top_k: int | Omit = OMIT,
        explain: bool | Omit = OMIT,
    ) -> Flow[models.RankedResult]:
        """The best evidence for a question in natural language."""
        return self._call(
            models.RankedResult,
            Call(
                "POST",
                "/v1/messages/search",
                repeatable=True,
                body={
                    "user_id": user_id,
                    "query_text": query_text,
                    "as_of": as_of,
                    "now": now,
                    "timezone": timezone,
                    "filter": filter,
                    "top_k": top_k,
                    "explain": explain,
                },
            ),
        )

    @operation
    def lexical_search(
        self,
        user_id: str,
        query_text: str,
        *,
        as_of: Time | Omit | None = OMIT,
        filter: Fields | Omit | None = OMIT,
        match: Literal["any", "all"] | Omit = OMIT,
        page_size: int | Omit = OMIT,
        cursor: str | Omit | None = OMIT,
    ) -> Flow[models.LexicalResult]:
        """Keywords, ranked by BM25. No string is a syntax error."""
        return self._call(
            models.LexicalResult,
            Call(
                "POST",
                "/v1/messages/lexical_search",
                repeatable=True,
                body={
                    "user_id": user_id,
                    "query_text": query_text,
                    "as_of": as_of,
                    "filter": filter,
                    "match": match,
                    "page_size": page_size,
                    "cursor": cursor,
                },
            ),
        )

    @iteration
    def iter_lexical_search(
        self,
        user_id: str,
        query_text: str,
        *,
        as_of: Time | Omit | None = OMIT,
        filter: Fields | Omit | None = OMIT,
        match: Literal["any", "all"] | Omit = OMIT,
        page_size: int | Omit = OMIT,
    ) -> Items[models.Message]:
        """Every item of `lexical_search`, page after page."""
        return self._pages(
            models.LexicalResult,
            Call(
                "POST",
                "/v1/messages/lexical_search",
                repeatable=True,
                body={
                    "user_id": user_id,
                    "query_text": query_text,
                    "as_of": as_of,
                    "filter": filter,
                    "match": match,
                    "page_size": page_size,
                },
            ),
        )

    @operation
    def semantic_search(
        self,
        user_id: str,
        query_text: str | Omit | None = OMIT,
        *,
        provider: str | Omit | None = OMIT,
        model: str | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
        filter: Fields | Omit | None = OMIT,
        query_embedding: Sequence[float] | Omit | None = OMIT,
        top_k: int | Omit = OMIT,
        min_score: float | Omit | None = OMIT,
    ) -> Flow[models.SemanticResult]:
        """The messages nearest in meaning to a text or a vector."""
        return self._call(
            models.SemanticResult,
            Call(
                "POST",
                "/v1/messages/semantic_search",
                repeatable=True,
                body={
                    "user_id": user_id,
                    "provider": provider,
                    "model": model,
                    "as_of": as_of,
                    "filter": filter,
                    "query_text": query_text,
                    "query_embedding": query_embedding,
                    "top_k": top_k,
                    "min_score": min_score,
                },
            ),
        )

    @operation
    def embedding_status(
        self, user_id: str, *, provider: str | Omit | None = OMIT, model: str | Omit | None = OMIT
    ) -> Flow[models.EmbeddingStatus]:
        """GET /v1/users/{user_id}/embeddings/status"""
        return self._call(
            models.EmbeddingStatus,
            Call(
                "GET",
                "/v1/users/{user_id}/embeddings/status",
                repeatable=True,
                ids={"user_id": user_id},
                query={"provider": provider, "model": model},
            ),
        )

    @operation
    def enqueue_embeddings(
        self,
        user_id: str,
        *,
        provider: str | Omit | None = OMIT,
        model: str | Omit | None = OMIT,
        limit: int | Omit | None = OMIT,
    ) -> Flow[models.EnqueueResult]:
        """Retry failed messages and notes now. Options may come in the query string or the body."""
        return self._call(
            models.EnqueueResult,
            Call(
                "POST",
                "/v1/users/{user_id}/embeddings/enqueue",
                repeatable=False,
                ids={"user_id": user_id},
                body={"provider": provider, "model": model, "limit": limit},
            ),
        )

    @operation
    def get_context(
        self,
        user_id: str,
        conversation_id: str | None,
        *,
        as_of: Time | Omit | None = OMIT,
        now: Time | Omit | None = OMIT,
        timezone: str | Omit | None = OMIT,
        query: str | Omit | None = OMIT,
        max_tokens: int | Omit | None = OMIT,
        last_messages: int | Omit | None = OMIT,
        semantic_recall: Fields | bool | Omit | None = OMIT,
        profile: Fields | bool | Omit | None = OMIT,
        working_memory: Fields | bool | Omit | None = OMIT,
        observations: Fields | bool | Omit | None = OMIT,
        notes: Fields | bool | Omit | None = OMIT,
        read_only: bool | Omit = OMIT,
        wait_ms: int | Omit = OMIT,
    ) -> Flow[models.Context]:
        """What a model should know before its turn, within `max_tokens`. It calls no chat model."""
        return self._call(
            models.Context,
            Call(
                "POST",
                "/v1/context",
                repeatable=True,
                headers={"x-user-id": user_id},
                body={
                    "conversation_id": conversation_id,
                    "as_of": as_of,
                    "now": now,
                    "timezone": timezone,
                    "query": query,
                    "max_tokens": max_tokens,
                    "last_messages": last_messages,
                    "semantic_recall": semantic_recall,
                    "profile": profile,
                    "working_memory": working_memory,
                    "observations": observations,
                    "notes": notes,
                    "read_only": read_only,
                    "wait_ms": wait_ms,
                },
            ),
        )

    @operation
    def get_profile(
        self,
        user_id: str,
        *,
        since: Time | Omit | None = OMIT,
        until: Time | Omit | None = OMIT,
        max_tokens: int | Omit = OMIT,
        as_of: Time | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        name: str | Omit | None = OMIT,
    ) -> Flow[models.Profile]:
        """What the user has said about themselves, in their own words. It calls no chat model."""
        return self._call(
            models.Profile,
            Call(
                "GET",
                "/v1/users/{user_id}/profile",
                repeatable=True,
                ids={"user_id": user_id},
                query={
                    "since": since,
                    "until": until,
                    "max_tokens": max_tokens,
                    "as_of": as_of,
                    "conversation_id": conversation_id,
                    "name": name,
                },
            ),
        )

    @operation
    def get_working_memory(
        self, user_id: str, *, conversation_id: str | Omit | None = OMIT, as_of: Time | Omit | None = OMIT
    ) -> Flow[models.MemoryRevision]:
        """GET /v1/users/{user_id}/working-memory"""
        return self._call(
            models.MemoryRevision,
            Call(
                "GET",
                "/v1/users/{user_id}/working-memory",
                repeatable=True,
                ids={"user_id": user_id},
                query={"conversation_id": conversation_id, "as_of": as_of},
            ),
        )

    @operation
    def put_working_memory(
        self,
        user_id: str,
        content: str | Fields | Omit | None = OMIT,
        *,
        conversation_id: str | Omit | None = OMIT,
        expected_version: int | Omit | None = OMIT,
        initial_content: str | Fields | Omit | None = OMIT,
        template: str | Omit | None = OMIT,
        schema: Fields | Omit | None = OMIT,
        ttl_seconds: int | Omit | None = OMIT,
        evidence: Sequence[Fields] | Omit = OMIT,
        dry_run: bool | Omit = OMIT,
    ) -> Flow[models.MemoryRevision]:
        """Replace the content whole, or set the template, schema or time to live."""
        return self._call(
            models.MemoryRevision,
            Call(
                "PUT",
                "/v1/users/{user_id}/working-memory",
                repeatable=False,
                ids={"user_id": user_id},
                query={"conversation_id": conversation_id},
                body={
                    "expected_version": expected_version,
                    "content": content,
                    "initial_content": initial_content,
                    "template": template,
                    "schema": schema,
                    "ttl_seconds": ttl_seconds,
                    "evidence": evidence,
                    "dry_run": dry_run,
                },
            ),
        )

    @operation
    def patch_working_memory(
        self,
        user_id: str,
        content: str | Fields | Omit | None = OMIT,
        *,
        conversation_id: str | Omit | None = OMIT,
        expected_version: int | Omit | None = OMIT,
        initial_content: str | Fields | Omit | None = OMIT,
        template: str | Omit | None = OMIT,
        schema: Fields | Omit | None = OMIT,
        ttl_seconds: int | Omit | None = OMIT,
        evidence: Sequence[Fields] | Omit = OMIT,
        dry_run: bool | Omit = OMIT,
    ) -> Flow[models.MemoryRevision]:
        """Merge JSON: objects merge, null deletes, and arrays are replaced. Markdown is replaced whole."""
        return self._call(
            models.MemoryRevision,
            Call(
                "PATCH",
                "/v1/users/{user_id}/working-memory",
                repeatable=False,
                ids={"user_id": user_id},
                query={"conversation_id": conversation_id},
                body={
                    "expected_version": expected_version,
                    "content": content,
                    "initial_content": initial_content,
                    "template": template,
                    "schema": schema,
                    "ttl_seconds": ttl_seconds,
                    "evidence": evidence,
                    "dry_run": dry_run,
                },
            ),
        )

    @operation
    def delete_working_memory(
        self,
        user_id: str,
        *,
        expected_version: int | Omit | None = OMIT,
        erase: bool | Omit = OMIT,
        conversation_id: str | Omit | None = OMIT,
    ) -> Flow[models.MemoryRevision]:
        """DELETE /v1/users/{user_id}/working-memory"""
        return self._call(
            models.MemoryRevision,
            Call(
                "DELETE",
                "/v1/users/{user_id}/working-memory",
                repeatable=False,
                ids={"user_id": user_id},
                query={"expected_version": expected_version, "erase": erase, "conversation_id": conversation_id},
            ),
        )

    @operation
    def replace_in_working_memory(
        self,
        user_id: str,
        find: str,
        replace: str,
        *,
        conversation_id: str | Omit | None = OMIT,
        expected_version: int | Omit | None = OMIT,
        evidence: Sequence[Fields] | Omit = OMIT,
    ) -> Flow[models.MemoryRevision]:
        """POST /v1/users/{user_id}/working-memory:replace"""
        return self._call(
            models.MemoryRevision,
            Call(
                "POST",
                "/v1/users/{user_id}/working-memory:replace",
                repeatable=False,
                ids={"user_id": user_id},
                query={"conversation_id": conversation_id},
                body={"find": find, "replace": replace, "expected_version": expected_version, "evidence": evidence},
            ),
        )

    @operation
    def revert_working_memory(
        self,
        user_id: str,
        *,
        conversation_id: str | Omit | None = OMIT,
        expected_version: int | Omit | None = OMIT,
        version: int | Omit | None = OMIT,
    ) -> Flow[models.MemoryRevision]:
        """Store an earlier version again, as a new one. It also undoes a deletion."""
        return self._call(
            models.MemoryRevision,
            Call(
                "POST",
                "/v1/users/{user_id}/working-memory:revert",
                repeatable=False,
                ids={"user_id": user_id},
                query={"conversation_id": conversation_id},
                body={"expected_version": expected_version, "version": version},
            ),
        )

    @operation
    def working_memory_history(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        cursor: str | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
    ) -> Flow[models.MemoryRevisionPage]:
        """Every revision, the newest first."""
        return self._call(
            models.MemoryRevisionPage,
            Call(
                "GET",
                "/v1/users/{user_id}/working-memory/history",
                repeatable=True,
                ids={"user_id": user_id},
                query={"page_size": page_size, "cursor": cursor, "conversation_id": conversation_id, "as_of": as_of},
            ),
        )

    @iteration
    def iter_working_memory_history(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        conversation_id: str | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
    ) -> Items[models.MemoryRevision]:
        """Every item of `working_memory_history`, page after page."""
        return self._pages(
            models.MemoryRevisionPage,
            Call(
                "GET",
                "/v1/users/{user_id}/working-memory/history",
                repeatable=True,
                ids={"user_id": user_id},
                query={"page_size": page_size, "conversation_id": conversation_id, "as_of": as_of},
            ),
        )

    @operation
    def list_observations(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        cursor: str | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
    ) -> Flow[models.ObservationPage]:
        """In the order of their messages' arrival. Only a context with `observations: true` has them made."""
        return self._call(
            models.ObservationPage,
            Call(
                "GET",
                "/v1/users/{user_id}/observations",
                repeatable=True,
                ids={"user_id": user_id},
                query={"page_size": page_size, "cursor": cursor, "conversation_id": conversation_id},
            ),
        )

    @iteration
    def iter_observations(
        self, user_id: str, *, page_size: int | Omit = OMIT, conversation_id: str | Omit | None = OMIT
    ) -> Items[models.ObservationItem]:
        """Every item of `list_observations`, page after page."""
        return self._pages(
            models.ObservationPage,
            Call(
                "GET",
                "/v1/users/{user_id}/observations",
                repeatable=True,
                ids={"user_id": user_id},
                query={"page_size": page_size, "conversation_id": conversation_id},
            ),
        )

    @operation
    def drop_observations(self, user_id: str, *, conversation_id: str | Omit | None = OMIT) -> Flow[models.Dropped]:
        """Drop a conversation's observations, or all of the user's. They are rebuilt when a context next
        asks."""
        return self._call(
            models.Dropped,
            Call(
                "DELETE",
                "/v1/users/{user_id}/observations",
                repeatable=False,
                ids={"user_id": user_id},
                query={"conversation_id": conversation_id},
            ),
        )

    @operation
    def prepare_turn(
        self,
        user_id: str,
        messages: Sequence[Fields],
        *,
        format: Literal["openai_chat", "openai_responses", "anthropic", "ai_sdk"] | Omit = OMIT,
        system: str | Sequence[Fields] | Omit | None = OMIT,
        conversation_id: str | Omit | None = OMIT,
        find_conversation: bool | Omit = OMIT,
        sends: Literal["auto", "whole_history", "new_messages"] | Omit = OMIT,
        catch_up: bool | Omit = OMIT,
        history: Literal["all", "fit"] | Omit | None = OMIT,
        evidence_in: Literal["auto", "system"] | Omit = OMIT,
        context: Fields | Omit = OMIT,
    ) -> Flow[models.PreparedTurn]:
        """Turn what you are about to send to your model into a prompt with memory. It stores nothing."""
        return self._call(
            models.PreparedTurn,
            Call(
                "POST",
                "/v1/users/{user_id}/turns:prepare",
                repeatable=True,
                ids={"user_id": user_id},
                body={
                    "messages": messages,
                    "format": format,
                    "system": system,
                    "conversation_id": conversation_id,
                    "find_conversation": find_conversation,
                    "sends": sends,
                    "catch_up": catch_up,
                    "history": history,
                    "evidence_in": evidence_in,
                    "context": context,
                },
            ),
        )

    @operation
    def commit_turn(self, user_id: str, turn: str, messages: Sequence[Fields]) -> Flow[models.CommittedTurn]:
        """Store what was said in a prepared turn, and retract what it replaces. A repeat changes nothing."""
        return self._call(
            models.CommittedTurn,
            Call(
                "POST",
                "/v1/users/{user_id}/turns:commit",
                repeatable=True,
                ids={"user_id": user_id},
                body={"turn": turn, "messages": messages},
            ),
        )

    @operation
    def chat_turn(
        self, user_id: str, conversation_id: str, message_id: str, content: str, *, timezone: str | Omit | None = OMIT
    ) -> Flow[models.ChatTurn]:
        """Prepare a turn, have the server's chat model reply, and store both messages."""
        return self._call(
            models.ChatTurn,
            Call(
                "POST",
                "/v1/users/{user_id}/turns:chat",
                repeatable=True,
                ids={"user_id": user_id},
                body={
                    "conversation_id": conversation_id,
                    "message_id": message_id,
                    "content": content,
                    "timezone": timezone,
                },
            ),
        )

    @operation
    def write_note(
        self,
        user_id: str,
        content: str,
        *,
        idempotency_key: str | Omit | None = OMIT,
        evidence: Sequence[Fields] | Omit = OMIT,
        note_id: str | Omit | None = OMIT,
        type: str | Omit | None = OMIT,
        tags: Sequence[str] | Omit = OMIT,
        confidence: Literal["high", "medium", "low"] | Omit = OMIT,
        source: str | Omit = OMIT,
        tier: Literal["L0", "L1", "L2"] | Omit = OMIT,
        sources: Sequence[str] | Omit = OMIT,
        match: str | Omit | None = OMIT,
        rank: int | Omit | None = OMIT,
    ) -> Flow[models.Note]:
        """Store a conclusion. If it contradicts another, both are marked and neither is overwritten."""
        return self._call(
            models.Note,
            Call(
                "POST",
                "/v1/users/{user_id}/notes",
                repeatable=True,
                ids={"user_id": user_id},
                headers={"idempotency-key": new_key(idempotency_key)},
                body={
                    "content": content,
                    "evidence": evidence,
                    "note_id": note_id,
                    "type": type,
                    "tags": tags,
                    "confidence": confidence,
                    "source": source,
                    "tier": tier,
                    "sources": sources,
                    "match": match,
                    "rank": rank,
                },
            ),
        )

    @operation
    def list_notes(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        cursor: str | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
        tag: str | Omit | None = OMIT,
        type: str | Omit | None = OMIT,
        tier: Literal["L0", "L1", "L2"] | Omit | None = OMIT,
        status: Literal["active", "conflict", "archived", "rejected", "deleted"] | Literal["all"] | Omit | None = OMIT,
    ) -> Flow[models.NotePage]:
        """The newest first."""
        return self._call(
            models.NotePage,
            Call(
                "GET",
                "/v1/users/{user_id}/notes",
                repeatable=True,
                ids={"user_id": user_id},
                query={
                    "page_size": page_size,
                    "cursor": cursor,
                    "as_of": as_of,
                    "tag": tag,
                    "type": type,
                    "tier": tier,
                    "status": status,
                },
            ),
        )

    @iteration
    def iter_notes(
        self,
        user_id: str,
        *,
        page_size: int | Omit = OMIT,
        as_of: Time | Omit | None = OMIT,
        tag: str | Omit | None = OMIT,
        type: str | Omit | None = OMIT,
        tier: Literal["L0", "L1", "L2"] | Omit | None = OMIT,
        status: Literal["active", "conflict", "archived", "rejected", "deleted"] | Literal["all"] | Omit | None = OMIT,
    ) -> Items[models.Note]:
        """Every item of `list_notes`, page after page."""
        return self._pages(
            models.NotePage,
            Call(
                "GET",
                "/v1/users/{user_id}/notes",
                repeatable=True,
                ids={"user_id": user_id},
                query={
                    "page_size": page_size,
                    "as_of": as_of,
                    "tag": tag,
                    "type": type,
                    "tier": tier,
                    "status": status,
                },
            ),
        )

    @operation
    def search_notes(
        self,
        user_id: str,
        query_text: str,
        *,
        as_of: Time | Omit | None = OMIT,
        tag: str | Omit | None = OMIT,
        type: str | Omit | None = OMIT,
        tier: Literal["L0", "L1", "L2"] | Omit | None = OMIT,
        status: Literal["active", "conflict", "archived", "rejected", "deleted"] | Literal["all"] | Omit | None = OMIT,
        top_k: int | Omit = OMIT,
        min_score: float | Omit = OMIT,
        count_use: bool | Omit = OMIT,
    ) -> Flow[models.NoteHits]:
        """By meaning and by keyword."""
        return self._call(
            models.NoteHits,
            Call(
                "POST",
                "/v1/users/{user_id}/notes:search",
                repeatable=True,
                ids={"user_id": user_id},
                body={
                    "query_text": query_text,
                    "as_of": as_of,
                    "tag": tag,
                    "type": type,
                    "tier": tier,
                    "status": status,
                    "top_k": top_k,
                    "min_score": min_score,
                    "count_use": count_use,
                },
            ),
        )

    @operation
    def dream(
        self,
        user_id: str,
        *,
        dry_run: bool | Omit = OMIT,
        now: Time | Omit | None = OMIT,
        days: float | Omit = OMIT,
        accept: Sequence[str] | Omit = OMIT,
    ) -> Flow[models.DreamReport]:
        """Find duplicates, promote the notes that proved useful, and propose reflections."""
        return self._call(
            models.DreamReport,
            Call(
                "POST",
                "/v1/users/{user_id}/notes:dream",
                repeatable=False,
                ids={"user_id": user_id},
                body={"dry_run": dry_run, "now": now, "days": days, "accept": accept},
            ),
        )

    @operation
    def expire_notes(
        self,
        user_id: str,
        max_age_days: float,
        *,
        dry_run: bool | Omit = OMIT,
        now: Time | Omit | None = OMIT,
        max_hits: int | Omit = OMIT,
    ) -> Flow[models.Expired]:
        """Archive old notes that were seldom used. `:revert` brings one back."""
        return self._call(
            models.Expired,
            Call(
                "POST",
                "/v1/users/{user_id}/notes:expire",
                repeatable=False,
                ids={"user_id": user_id},
                body={"max_age_days": max_age_days, "dry_run": dry_run, "now": now, "max_hits": max_hits},
            ),
        )

    @operation
    def note_graph(
        self,
        user_id: str,
        *,
        type: Literal["same_topic", "causal", "contradiction"] | Omit | None = OMIT,
        limit: int | Omit = OMIT,
    ) -> Flow[models.Graph]:
        """GET /v1/users/{user_id}/notes:graph"""
        return self._call(
            models.Graph,
            Call(
                "GET",
                "/v1/users/{user_id}/notes:graph",
                repeatable=True,
                ids={"user_id": user_id},
                query={"type": type, "limit": limit},
            ),
        )

    @operation
    def notes_status(self, user_id: str) -> Flow[models.NotesStatus]:
        """GET /v1/users/{user_id}/notes:status"""
        return self._call(
            models.NotesStatus,
            Call("GET", "/v1/users/{user_id}/notes:status", repeatable=True, ids={"user_id": user_id}),
        )

    @operation
    def get_note(self, user_id: str, note_id: str, *, as_of: Time | Omit | None = OMIT) -> Flow[models.Note]:
        """GET /v1/users/{user_id}/notes/{note_id}"""
        return self._call(
            models.Note,
            Call(
                "GET",
                "/v1/users/{user_id}/notes/{note_id}",
                repeatable=True,
                ids={"user_id": user_id, "note_id": note_id},
                query={"as_of": as_of},
            ),
        )

    @operation
    def update_note(
        self,
        user_id: str,
        note_id: str,
        *,
        expected_version: int | Omit | None = OMIT,
        content: str | Omit | None = OMIT,
        evidence: Sequence[Fields] | Omit | None = OMIT,
        type: str | Omit | None = OMIT,
        tags: Sequence[str] | Omit | None = OMIT,
        confidence: Literal["high", "medium", "low"] | Omit | None = OMIT,
        source: str | Omit | None = OMIT,
        tier: Literal["L0", "L1", "L2"] | Omit | None = OMIT,
        status: Literal["active", "archived"] | Omit | None = OMIT,
    ) -> Flow[models.Note]:
        """PATCH /v1/users/{user_id}/notes/{note_id}"""
        return self._call(
            models.Note,
            Call(
                "PATCH",
                "/v1/users/{user_id}/notes/{note_id}",
                repeatable=False,
                ids={"user_id": user_id, "note_id": note_id},
                body={
                    "expected_version": expected_version,
                    "content": content,
                    "evidence": evidence,
                    "type": type,
                    "tags": tags,
                    "confidence": confidence,
                    "source": source,
                    "tier": tier,
                    "status": status,
                },
            ),
        )

    @operation
    def delete_note(
        self, user_id: str, note_id: str, *, expected_version: int | Omit | None = OMIT, erase: bool | Omit = OMIT
    ) -> Flow[models.Note]:
        """DELETE /v1/users/{user_id}/notes/{note_id}"""
        return self._call(
            models.Note,
            Call(
                "DELETE",
                "/v1/users/{user_id}/notes/{note_id}",
                repeatable=False,
                ids={"user_id": user_id, "note_id": note_id},
                query={"expected_version": expected_version, "erase": erase},
            ),
        )

    @operation
    def note_history(
        self,
        user_id: str,
        note_id: str,
        *,
        page_size: int | Omit = OMIT,
        cursor: str | Omit | None = OMIT,
        as_of: Time | Omit | None = OMIT,
    ) -> Flow[models.NoteRevisionPage]:
        """Every version, the newest first."""
        return self._call(
            models.NoteRevisionPage,
            Call(
                "GET",
                "/v1/users/{user_id}/notes/{note_id}/history",
                repeatable=True,
                ids={"user_id": user_id, "note_id": note_id},
                query={"page_size": page_size, "cursor": cursor, "as_of": as_of},
            ),
        )

    @iteration
    def iter_note_history(
        self, user_id: str, note_id: str, *, page_size: int | Omit = OMIT, as_of: Time | Omit | None = OMIT
    ) -> Items[models.NoteRevision]:
        """Every item of `note_history`, page after page."""
        return self._pages(
            models.NoteRevisionPage,
            Call(
                "GET",
                "/v1/users/{user_id}/notes/{note_id}/history",
                repeatable=True,
                ids={"user_id": user_id, "note_id": note_id},
                query={"page_size": page_size, "as_of": as_of},
            ),
        )

    @operation
    def note_relations(
        self,
        user_id: str,
        note_id: str,
        *,
        type: Literal["same_topic", "causal", "contradiction"] | Omit | None = OMIT,
        limit: int | Omit = OMIT,
    ) -> Flow[models.Relations]:
        """GET /v1/users/{user_id}/notes/{note_id}/relations"""
        return self._call(
            models.Relations,
            Call(
                "GET",
                "/v1/users/{user_id}/notes/{note_id}/relations",
                repeatable=True,
                ids={"user_id": user_id, "note_id": note_id},
                query={"type": type, "limit": limit},
            ),
        )

    @operation
    def related_notes(
        self,
        user_id: str,
        note_id: str,
        *,
        type: Literal["same_topic", "causal", "contradiction"] | Omit | None = OMIT,
        limit: int | Omit = OMIT,
    ) -> Flow[models.RelatedNotes]:
        """GET /v1/users/{user_id}/notes/{note_id}/related"""
        return self._call(
            models.RelatedNotes,
            Call(
                "GET",
                "/v1/users/{user_id}/notes/{note_id}/related",
                repeatable=True,
                ids={"user_id": user_id, "note_id": note_id},
                query={"type": type, "limit": limit},
            ),
        )

    @operation
    def revert_note(
        self,
        user_id: str,
        note_id: str,
        *,
        expected_version: int | Omit | None = OMIT,
        version: int | Omit | None = OMIT,
    ) -> Flow[models.Note]:
        """Store an earlier version again, as a new one. It also undoes a deletion, a rejection or an expiry."""
        return self._call(
            models.Note,
            Call(
                "POST",
                "/v1/users/{user_id}/notes/{note_id}:revert",
                repeatable=False,
                ids={"user_id": user_id, "note_id": note_id},
                body={"expected_version": expected_version, "version": version},
            ),
        )

    @operation
    def resolve_conflict(
        self,
        user_id: str,
        note_id: str,
        keep: bool | str,
        *,
        expected_version: int | Omit | None = OMIT,
        expected_versions: Fields | Omit | None = OMIT,
    ) -> Flow[models.Note]:
        """POST /v1/users/{user_id}/notes/{note_id}:resolve"""
        return self._call(
            models.Note,
            Call(
                "POST",
                "/v1/users/{user_id}/notes/{note_id}:resolve",
                repeatable=False,
                ids={"user_id": user_id, "note_id": note_id},
                body={"keep": keep, "expected_version": expected_version, "expected_versions": expected_versions},
            ),
        )

    @operation
    def reinforce_note(
        self, user_id: str, note_id: str, *, expected_version: int | Omit | None = OMIT
    ) -> Flow[models.Note]:
        """Mark a note as one that matters. That counts towards promotion, and it never expires."""
        return self._call(
            models.Note,
            Call(
                "POST",
                "/v1/users/{user_id}/notes/{note_id}:reinforce",
                repeatable=False,
                ids={"user_id": user_id, "note_id": note_id},
                body={"expected_version": expected_version},
            ),
        )

    @operation
    def healthz(self) -> Flow[models.Health]:
        """The process is alive."""
        return self._call(models.Health, Call("GET", "/healthz", repeatable=True))

    @operation
    def readyz(self) -> Flow[models.Readiness]:
        """The database answers and has this release's schema. A missing embedder is only a warning."""
        return self._call(models.Readiness, Call("GET", "/readyz", repeatable=True))
