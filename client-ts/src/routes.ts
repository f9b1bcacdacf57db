// Written by scripts/generate_ts_client.py from the OpenAPI document.

import { type CallOptions, Transport } from "./transport.js";
import type { Arguments, Item, Result } from "./types.js";

export class Routes extends Transport {
  /** Store all of the items or none. A known id is ignored if its message is the same, and a 409 if not. */
  appendMessages(
    userId: string,
    args: Arguments<"append_messages"> & { idempotency_key?: string },
    options?: CallOptions,
  ): Promise<Result<"append_messages">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/messages:batch",
        repeatable: true,
        user: "path",
        hasBody: true,
        hasKey: true,
      },
      userId,
      args,
      options,
    );
  }

  /** Take messages out of searches, views, contexts and observations. They stay in the record. */
  retractMessages(
    userId: string,
    args: Arguments<"retract_messages">,
    options?: CallOptions,
  ): Promise<Result<"retract_messages">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/messages:retract", repeatable: false, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Undo a retraction. */
  reinstateMessages(
    userId: string,
    args: Arguments<"reinstate_messages">,
    options?: CallOptions,
  ): Promise<Result<"reinstate_messages">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/messages:reinstate",
        repeatable: false,
        user: "path",
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** Messages by time, and by arrival within one time. A page of large messages holds fewer than `page_size`. */
  listMessages(
    userId: string,
    args: Arguments<"list_messages"> = {},
    options?: CallOptions,
  ): Promise<Result<"list_messages">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/messages", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every item of `listMessages`, page after page. */
  iterMessages(
    userId: string,
    args: Arguments<"list_messages"> = {},
    options?: CallOptions,
  ): AsyncGenerator<Item<"list_messages">> {
    return this.pages(
      { method: "GET", path: "/v1/users/{user_id}/messages", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Erase the messages from before a time, or those of an import. It cannot be undone. */
  eraseMessages(
    userId: string,
    args: Arguments<"erase_messages"> = {},
    options?: CallOptions,
  ): Promise<Result<"erase_messages">> {
    return this.call(
      { method: "DELETE", path: "/v1/users/{user_id}/messages", repeatable: false, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** A message by its id, even one that was retracted. */
  getMessage(userId: string, args: Arguments<"get_message">, options?: CallOptions): Promise<Result<"get_message">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/messages/{message_id}", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** DELETE /v1/users/{user_id}/messages/{message_id} */
  eraseMessage(
    userId: string,
    args: Arguments<"erase_message">,
    options?: CallOptions,
  ): Promise<Result<"erase_message">> {
    return this.call(
      { method: "DELETE", path: "/v1/users/{user_id}/messages/{message_id}", repeatable: false, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** A message with those around it. */
  getNeighbors(
    userId: string,
    args: Arguments<"get_neighbors">,
    options?: CallOptions,
  ): Promise<Result<"get_neighbors">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/messages/{message_id}/neighbors", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users */
  listUsers(args: Arguments<"list_users"> = {}, options?: CallOptions): Promise<Result<"list_users">> {
    return this.call({ method: "GET", path: "/v1/users", repeatable: true }, null, args, options);
  }

  /** Every item of `listUsers`, page after page. */
  iterUsers(args: Arguments<"list_users"> = {}, options?: CallOptions): AsyncGenerator<Item<"list_users">> {
    return this.pages({ method: "GET", path: "/v1/users", repeatable: true }, null, args, options);
  }

  /** The most recently active first. */
  listConversations(
    userId: string,
    args: Arguments<"list_conversations"> = {},
    options?: CallOptions,
  ): Promise<Result<"list_conversations">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/conversations", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every item of `listConversations`, page after page. */
  iterConversations(
    userId: string,
    args: Arguments<"list_conversations"> = {},
    options?: CallOptions,
  ): AsyncGenerator<Item<"list_conversations">> {
    return this.pages(
      { method: "GET", path: "/v1/users/{user_id}/conversations", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Ask this before you store a conversation's earlier history, so that you bring back nothing that was erased. */
  getConversation(
    userId: string,
    args: Arguments<"get_conversation">,
    options?: CallOptions,
  ): Promise<Result<"get_conversation">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/conversations/{conversation_id}", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** DELETE /v1/users/{user_id}/conversations/{conversation_id} */
  eraseConversation(
    userId: string,
    args: Arguments<"erase_conversation">,
    options?: CallOptions,
  ): Promise<Result<"erase_conversation">> {
    return this.call(
      {
        method: "DELETE",
        path: "/v1/users/{user_id}/conversations/{conversation_id}",
        repeatable: false,
        user: "path",
      },
      userId,
      args,
      options,
    );
  }

  /** How many messages there are over time. */
  getActivity(
    userId: string,
    args: Arguments<"get_activity"> = {},
    options?: CallOptions,
  ): Promise<Result<"get_activity">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/activity", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Erase all of a user's messages, and everything derived from them. It cannot be undone. */
  eraseUser(userId: string, args: Arguments<"erase_user"> = {}, options?: CallOptions): Promise<Result<"erase_user">> {
    return this.call(
      { method: "DELETE", path: "/v1/users/{user_id}", repeatable: false, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** A memory view for a question. Every claim in it carries a quote from a stored message. */
  recall(userId: string, args: Arguments<"recall">, options?: CallOptions): Promise<Result<"recall">> {
    return this.call(
      { method: "POST", path: "/v1/recall", repeatable: true, user: "header", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/skills */
  listSkills(args: Arguments<"list_skills"> = {}, options?: CallOptions): Promise<Result<"list_skills">> {
    return this.call({ method: "GET", path: "/v1/skills", repeatable: true }, null, args, options);
  }

  /** The best evidence for a question in natural language. */
  search(userId: string, args: Arguments<"search">, options?: CallOptions): Promise<Result<"search">> {
    return this.call(
      { method: "POST", path: "/v1/messages/search", repeatable: true, user: "body", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Keywords, ranked by BM25. No string is a syntax error. */
  lexicalSearch(
    userId: string,
    args: Arguments<"lexical_search">,
    options?: CallOptions,
  ): Promise<Result<"lexical_search">> {
    return this.call(
      { method: "POST", path: "/v1/messages/lexical_search", repeatable: true, user: "body", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Every item of `lexicalSearch`, page after page. */
  iterLexicalSearch(
    userId: string,
    args: Arguments<"lexical_search">,
    options?: CallOptions,
  ): AsyncGenerator<Item<"lexical_search">> {
    return this.pages(
      { method: "POST", path: "/v1/messages/lexical_search", repeatable: true, user: "body", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** The messages nearest in meaning to a text or a vector. */
  semanticSearch(
    userId: string,
    args: Arguments<"semantic_search"> = {},
    options?: CallOptions,
  ): Promise<Result<"semantic_search">> {
    return this.call(
      { method: "POST", path: "/v1/messages/semantic_search", repeatable: true, user: "body", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/embeddings/status */
  embeddingStatus(
    userId: string,
    args: Arguments<"embedding_status"> = {},
    options?: CallOptions,
  ): Promise<Result<"embedding_status">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/embeddings/status", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Retry failed messages and notes now. Options may come in the query string or the body. */
  enqueueEmbeddings(
    userId: string,
    args: Arguments<"enqueue_embeddings"> = {},
    options?: CallOptions,
  ): Promise<Result<"enqueue_embeddings">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/embeddings/enqueue",
        repeatable: false,
        user: "path",
        query: ["provider", "model", "limit"],
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** What a model should know before its turn, within `max_tokens`. It calls no chat model. */
  getContext(userId: string, args: Arguments<"get_context">, options?: CallOptions): Promise<Result<"get_context">> {
    return this.call(
      { method: "POST", path: "/v1/context", repeatable: true, user: "header", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** What the user has said about themselves, in their own words. It calls no chat model. */
  getProfile(
    userId: string,
    args: Arguments<"get_profile"> = {},
    options?: CallOptions,
  ): Promise<Result<"get_profile">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/profile", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/working-memory */
  getWorkingMemory(
    userId: string,
    args: Arguments<"get_working_memory"> = {},
    options?: CallOptions,
  ): Promise<Result<"get_working_memory">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/working-memory", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Replace the content whole, or set the template, schema or time to live. */
  putWorkingMemory(
    userId: string,
    args: Arguments<"put_working_memory"> = {},
    options?: CallOptions,
  ): Promise<Result<"put_working_memory">> {
    return this.call(
      {
        method: "PUT",
        path: "/v1/users/{user_id}/working-memory",
        repeatable: false,
        user: "path",
        query: ["conversation_id"],
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** Merge JSON: objects merge, null deletes, and arrays are replaced. Markdown is replaced whole. */
  patchWorkingMemory(
    userId: string,
    args: Arguments<"patch_working_memory"> = {},
    options?: CallOptions,
  ): Promise<Result<"patch_working_memory">> {
    return this.call(
      {
        method: "PATCH",
        path: "/v1/users/{user_id}/working-memory",
        repeatable: false,
        user: "path",
        query: ["conversation_id"],
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** DELETE /v1/users/{user_id}/working-memory */
  deleteWorkingMemory(
    userId: string,
    args: Arguments<"delete_working_memory"> = {},
    options?: CallOptions,
  ): Promise<Result<"delete_working_memory">> {
    return this.call(
      { method: "DELETE", path: "/v1/users/{user_id}/working-memory", repeatable: false, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** POST /v1/users/{user_id}/working-memory:replace */
  replaceInWorkingMemory(
    userId: string,
    args: Arguments<"replace_in_working_memory">,
    options?: CallOptions,
  ): Promise<Result<"replace_in_working_memory">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/working-memory:replace",
        repeatable: false,
        user: "path",
        query: ["conversation_id"],
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** Store an earlier version again, as a new one. It also undoes a deletion. */
  revertWorkingMemory(
    userId: string,
    args: Arguments<"revert_working_memory"> = {},
    options?: CallOptions,
  ): Promise<Result<"revert_working_memory">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/working-memory:revert",
        repeatable: false,
        user: "path",
        query: ["conversation_id"],
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** Every revision, the newest first. */
  workingMemoryHistory(
    userId: string,
    args: Arguments<"working_memory_history"> = {},
    options?: CallOptions,
  ): Promise<Result<"working_memory_history">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/working-memory/history", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every item of `workingMemoryHistory`, page after page. */
  iterWorkingMemoryHistory(
    userId: string,
    args: Arguments<"working_memory_history"> = {},
    options?: CallOptions,
  ): AsyncGenerator<Item<"working_memory_history">> {
    return this.pages(
      { method: "GET", path: "/v1/users/{user_id}/working-memory/history", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** In the order of their messages' arrival. Only a context with `observations: true` has them made. */
  listObservations(
    userId: string,
    args: Arguments<"list_observations"> = {},
    options?: CallOptions,
  ): Promise<Result<"list_observations">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/observations", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every item of `listObservations`, page after page. */
  iterObservations(
    userId: string,
    args: Arguments<"list_observations"> = {},
    options?: CallOptions,
  ): AsyncGenerator<Item<"list_observations">> {
    return this.pages(
      { method: "GET", path: "/v1/users/{user_id}/observations", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Drop a conversation's observations, or all of the user's. They are rebuilt when a context next asks. */
  dropObservations(
    userId: string,
    args: Arguments<"drop_observations"> = {},
    options?: CallOptions,
  ): Promise<Result<"drop_observations">> {
    return this.call(
      { method: "DELETE", path: "/v1/users/{user_id}/observations", repeatable: false, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Turn what you are about to send to your model into a prompt with memory. It stores nothing. */
  prepareTurn(userId: string, args: Arguments<"prepare_turn">, options?: CallOptions): Promise<Result<"prepare_turn">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/turns:prepare", repeatable: true, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Store what was said in a prepared turn, and retract what it replaces. A repeat changes nothing. */
  commitTurn(userId: string, args: Arguments<"commit_turn">, options?: CallOptions): Promise<Result<"commit_turn">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/turns:commit", repeatable: true, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Prepare a turn, have the server's chat model reply, and store both messages. */
  chatTurn(userId: string, args: Arguments<"chat_turn">, options?: CallOptions): Promise<Result<"chat_turn">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/turns:chat", repeatable: true, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Store a conclusion. If it contradicts another, both are marked and neither is overwritten. */
  writeNote(
    userId: string,
    args: Arguments<"write_note"> & { idempotency_key?: string },
    options?: CallOptions,
  ): Promise<Result<"write_note">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/notes",
        repeatable: true,
        user: "path",
        hasBody: true,
        hasKey: true,
      },
      userId,
      args,
      options,
    );
  }

  /** The newest first. */
  listNotes(userId: string, args: Arguments<"list_notes"> = {}, options?: CallOptions): Promise<Result<"list_notes">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every item of `listNotes`, page after page. */
  iterNotes(
    userId: string,
    args: Arguments<"list_notes"> = {},
    options?: CallOptions,
  ): AsyncGenerator<Item<"list_notes">> {
    return this.pages(
      { method: "GET", path: "/v1/users/{user_id}/notes", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** By meaning and by keyword. */
  searchNotes(userId: string, args: Arguments<"search_notes">, options?: CallOptions): Promise<Result<"search_notes">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/notes:search", repeatable: true, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Find duplicates, promote the notes that proved useful, and propose reflections. */
  dream(userId: string, args: Arguments<"dream"> = {}, options?: CallOptions): Promise<Result<"dream">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/notes:dream", repeatable: false, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** Archive old notes that were seldom used. `:revert` brings one back. */
  expireNotes(userId: string, args: Arguments<"expire_notes">, options?: CallOptions): Promise<Result<"expire_notes">> {
    return this.call(
      { method: "POST", path: "/v1/users/{user_id}/notes:expire", repeatable: false, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/notes:graph */
  noteGraph(userId: string, args: Arguments<"note_graph"> = {}, options?: CallOptions): Promise<Result<"note_graph">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes:graph", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/notes:status */
  notesStatus(
    userId: string,
    args: Arguments<"notes_status"> = {},
    options?: CallOptions,
  ): Promise<Result<"notes_status">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes:status", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/notes/{note_id} */
  getNote(userId: string, args: Arguments<"get_note">, options?: CallOptions): Promise<Result<"get_note">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes/{note_id}", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** PATCH /v1/users/{user_id}/notes/{note_id} */
  updateNote(userId: string, args: Arguments<"update_note">, options?: CallOptions): Promise<Result<"update_note">> {
    return this.call(
      { method: "PATCH", path: "/v1/users/{user_id}/notes/{note_id}", repeatable: false, user: "path", hasBody: true },
      userId,
      args,
      options,
    );
  }

  /** DELETE /v1/users/{user_id}/notes/{note_id} */
  deleteNote(userId: string, args: Arguments<"delete_note">, options?: CallOptions): Promise<Result<"delete_note">> {
    return this.call(
      { method: "DELETE", path: "/v1/users/{user_id}/notes/{note_id}", repeatable: false, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every version, the newest first. */
  noteHistory(userId: string, args: Arguments<"note_history">, options?: CallOptions): Promise<Result<"note_history">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes/{note_id}/history", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Every item of `noteHistory`, page after page. */
  iterNoteHistory(
    userId: string,
    args: Arguments<"note_history">,
    options?: CallOptions,
  ): AsyncGenerator<Item<"note_history">> {
    return this.pages(
      { method: "GET", path: "/v1/users/{user_id}/notes/{note_id}/history", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/notes/{note_id}/relations */
  noteRelations(
    userId: string,
    args: Arguments<"note_relations">,
    options?: CallOptions,
  ): Promise<Result<"note_relations">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes/{note_id}/relations", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** GET /v1/users/{user_id}/notes/{note_id}/related */
  relatedNotes(
    userId: string,
    args: Arguments<"related_notes">,
    options?: CallOptions,
  ): Promise<Result<"related_notes">> {
    return this.call(
      { method: "GET", path: "/v1/users/{user_id}/notes/{note_id}/related", repeatable: true, user: "path" },
      userId,
      args,
      options,
    );
  }

  /** Store an earlier version again, as a new one. It also undoes a deletion, a rejection or an expiry. */
  revertNote(userId: string, args: Arguments<"revert_note">, options?: CallOptions): Promise<Result<"revert_note">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/notes/{note_id}:revert",
        repeatable: false,
        user: "path",
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** POST /v1/users/{user_id}/notes/{note_id}:resolve */
  resolveConflict(
    userId: string,
    args: Arguments<"resolve_conflict">,
    options?: CallOptions,
  ): Promise<Result<"resolve_conflict">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/notes/{note_id}:resolve",
        repeatable: false,
        user: "path",
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** Mark a note as one that matters. That counts towards promotion, and it never expires. */
  reinforceNote(
    userId: string,
    args: Arguments<"reinforce_note">,
    options?: CallOptions,
  ): Promise<Result<"reinforce_note">> {
    return this.call(
      {
        method: "POST",
        path: "/v1/users/{user_id}/notes/{note_id}:reinforce",
        repeatable: false,
        user: "path",
        hasBody: true,
      },
      userId,
      args,
      options,
    );
  }

  /** The process is alive. */
  healthz(args: Arguments<"healthz"> = {}, options?: CallOptions): Promise<Result<"healthz">> {
    return this.call({ method: "GET", path: "/healthz", repeatable: true }, null, args, options);
  }

  /** The database answers and has this release's schema. A missing embedder is only a warning. */
  readyz(args: Arguments<"readyz"> = {}, options?: CallOptions): Promise<Result<"readyz">> {
    return this.call({ method: "GET", path: "/readyz", repeatable: true }, null, args, options);
  }
}
