"""What the routes return. Written by scripts/generate_client.py from the OpenAPI document."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Model(BaseModel):
    """A newer server's fields are kept, and its new values are accepted."""

    model_config = ConfigDict(extra="allow", populate_by_name=True)


class BatchResult(Model):
    inserted: int
    ignored: int
    failed: int = Field(0)
    message_ids: list[str]
    masked: int = Field(0)
    warnings: list[str]


class RetractionResult(Model):
    user_id: str
    changed: int
    unchanged: int


class Message(Model):
    message_id: str
    ts: datetime
    user_id: str
    role: str
    content: str
    meta: dict[str, Any] | None
    conversation_id: str | None
    name: str | None
    extra: dict[str, Any] | None
    retracted: bool = Field(False)


class MessagePage(Model):
    items: list[Message]
    next_cursor: str | None


class ErasedMessages(Model):
    user_id: str
    messages: int
    vectors: int
    notes: int = Field(0)
    dry_run: bool
    since: datetime | None
    until: datetime | None


class Erased(Model):
    user_id: str
    messages: int
    vectors: int


class Neighbors(Model):
    items: list[Message]
    warnings: list[str] = Field([])


class UserSummary(Model):
    user_id: str
    messages: int
    created_at: datetime


class UserSummaryPage(Model):
    items: list[UserSummary]
    next_cursor: str | None


class ConversationSummary(Model):
    conversation_id: str
    title: str | None = None
    messages: int
    first_ts: datetime
    last_ts: datetime


class ConversationSummaryPage(Model):
    items: list[ConversationSummary]
    next_cursor: str | None


class Conversation(Model):
    conversation_id: str
    messages: int
    erased: bool


class Bucket(Model):
    since: datetime
    until: datetime | None
    messages: int


class Activity(Model):
    items: list[Bucket]


class Citation(Model):
    message_id: str
    quote: str
    start: int
    end: int
    retracted: bool = Field(False)


class Claim(Model):
    text: str
    citations: list[Citation]
    match: str | None = None
    rank: int | None = None


class RecalledNote(Model):
    note_id: str
    version: int
    content: str
    source: str
    status: str
    updated_at: datetime
    evidence_retracted: bool = Field(False)


class SearchedRange(Model):
    since: datetime | None
    until: datetime | None


class Coverage(Model):
    messages: int
    embedded: int
    pending: int
    failed: int
    truncated: int
    complete: bool


class Limits(Model):
    time_range: SearchedRange
    role: str | None
    conversation_id: str | None
    as_of: datetime | None
    messages_considered: int
    max_tokens: int
    coverage: Coverage


class Step(Model):
    tool: str
    arguments: dict[str, Any] = Field({})
    hits: list[str] = Field([])
    error: str | None = None
    ms: float


class Usage(Model):
    model_calls: int = Field(0)
    prompt_tokens: int = Field(0)
    completion_tokens: int = Field(0)
    total_tokens: int = Field(0)
    view_tokens: int = Field(0)


class RecallResult(Model):
    memory_view: str
    evidence: list[Message]
    answer: str | None = None
    finding: str | None = None
    data: Any = None
    claims: list[Claim]
    notes: list[RecalledNote] = Field([])
    status: str
    match: str | None = None
    mode: str
    skill: str
    limits: Limits
    warnings: list[str]
    trace: list[Step]
    usage: Usage


class SkillSummary(Model):
    name: str
    description: str
    source: str
    role: str | None
    window_days: int | None
    tools: list[str]
    data_schema: dict[str, Any] | None
    warnings: list[str]


class SkillProblem(Model):
    name: str
    error: str


class SkillList(Model):
    items: list[SkillSummary]
    errors: list[SkillProblem]


class RankedHit(Model):
    message_id: str
    ts: datetime
    user_id: str
    role: str
    content: str
    meta: dict[str, Any] | None
    conversation_id: str | None
    name: str | None
    extra: dict[str, Any] | None
    retracted: bool = Field(False)
    score: float
    explain: dict[str, float] | None = None


class RankedResult(Model):
    items: list[RankedHit]
    coverage: Coverage
    warnings: list[str]


class Score(Model):
    message_id: str
    score: float


class Highlight(Model):
    message_id: str
    snippets: list[str]


class LexicalResult(Model):
    items: list[Message]
    next_cursor: str | None
    scores: list[Score]
    highlights: list[Highlight]
    warnings: list[str] = Field([])


class SemanticHit(Model):
    message_id: str
    ts: datetime
    user_id: str
    role: str
    content: str
    meta: dict[str, Any] | None
    conversation_id: str | None
    name: str | None
    extra: dict[str, Any] | None
    retracted: bool = Field(False)
    semantic_score: float


class SemanticResult(Model):
    items: list[SemanticHit]
    coverage: Coverage
    warnings: list[str]


class EmbeddingStatus(Model):
    user_id: str
    provider: str | None
    model: str | None
    enabled: bool
    messages: int
    embeddings: int
    candidates: int
    pending: int
    failed: int
    truncated: int
    latest_embedding_at: datetime | None
    error: str | None


class EnqueueResult(Model):
    user_id: str
    provider: str | None
    model: str | None
    enabled: bool
    missing: int
    scheduled: int


class MemoryTarget(Model):
    user_id: str
    conversation_id: str | None
    version: int


class Omission(Model):
    id: str
    reason: str


class Section(Model):
    name: str
    tokens: int
    included: int
    cut: int
    ids: list[str]
    omitted: list[Omission] = Field([])
    omitted_total: int = Field(0)
    omitted_counts: dict[str, int] = Field({})


class Context(Model):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    working_memory: MemoryTarget | None
    sections: list[Section]
    tokens: int
    max_tokens: int
    warnings: list[str]
    read_at: datetime | None = None


class ProfileItem(Model):
    topic: str
    message_id: str
    quote: str
    start: int
    end: int
    ts: datetime
    name: str | None


class Profile(Model):
    items: list[ProfileItem]
    warnings: list[str]


class MemoryRevision(Model):
    evidence: list[Citation] = Field([])
    erased_citations: int = Field(0)
    user_id: str
    conversation_id: str | None
    version: int
    operation: str
    content: str | dict[str, Any] | None
    template: str | None = None
    schema_: dict[str, Any] | None = Field(None, alias="schema")
    ttl_seconds: int | None = None
    updated_at: datetime
    expires_at: datetime | None = None
    format: str


class MemoryRevisionPage(Model):
    items: list[MemoryRevision]
    next_cursor: str | None


class ObservationItem(Model):
    observation_id: str
    kind: str
    mode: str
    model: str | None
    scope: str
    conversation_id: str | None
    ts: datetime
    text: str
    citations: list[Citation]
    active: bool


class ObservationPage(Model):
    items: list[ObservationItem]
    next_cursor: str | None
    pending: int
    error: str | None


class Dropped(Model):
    user_id: str
    streams: int


class PreparedTurn(Model):
    turn: str
    conversation_id: str | None
    messages: list[dict[str, Any]]
    system: str | list[Any] | None
    memory: str
    sources: list[int | None]
    new: list[int]
    replaces: list[str]
    tools: list[dict[str, Any]]
    working_memory: MemoryTarget | None
    sections: list[Section]
    warnings: list[str]


class CommittedTurn(Model):
    conversation_id: str | None
    stored: bool
    message_ids: list[str] = Field([])
    retracted: list[str] = Field([])
    masked: int = Field(0)
    warnings: list[str] = Field([])


class ChatTurn(Model):
    reply: str | None
    stored: bool
    warnings: list[str] = Field([])


class Note(Model):
    evidence: list[Citation] = Field([])
    erased_citations: int = Field(0)
    note_id: str
    version: int
    operation: str
    content: str
    type: str | None
    tags: list[str]
    confidence: str
    source: str
    tier: str
    status: str
    reinforced: int
    sources: list[str]
    created_at: datetime
    updated_at: datetime
    conflicts_with: list[str] = Field([])
    suggested_winner: str | None = None
    withdrawn_sources: list[str] = Field([])


class NotePage(Model):
    items: list[Note]
    next_cursor: str | None


class NoteHit(Model):
    evidence: list[Citation] = Field([])
    erased_citations: int = Field(0)
    note_id: str
    version: int
    operation: str
    content: str
    type: str | None
    tags: list[str]
    confidence: str
    source: str
    tier: str
    status: str
    reinforced: int
    sources: list[str]
    created_at: datetime
    updated_at: datetime
    conflicts_with: list[str] = Field([])
    suggested_winner: str | None = None
    withdrawn_sources: list[str] = Field([])
    score: float
    semantic_score: float | None
    keyword_score: float


class NoteHits(Model):
    items: list[NoteHit]
    coverage: Coverage
    warnings: list[str]


class Duplicates(Model):
    keep: str
    note_ids: list[str]
    content: str


class Light(Model):
    staged: int
    duplicate_groups: int
    duplicates: list[Duplicates]


class Scored(Model):
    note_id: str
    content: str
    score: float
    signals: dict[str, float]
    promoted: bool
    held_back: str | None


class Deep(Model):
    weights: dict[str, float]
    threshold: float
    promoted: list[str]
    candidates: list[Scored]


class GivenCitation(Model):
    message_id: str
    quote: str
    start: int = Field(0)
    end: int | None = None
    retracted: bool | None = None


class NewNote(Model):
    content: str
    evidence: list[GivenCitation] = Field([])
    note_id: str | None = None
    type: str | None = None
    tags: list[str] = Field([])
    confidence: str = Field("medium")
    source: str = Field("unspecified")
    tier: str = Field("L2")
    sources: list[str] = Field([])


class Proposal(Model):
    proposal_id: str
    reason: str
    note: NewNote


class Rem(Model):
    relations: dict[str, int]
    proposals: list[Proposal]
    accepted: list[str]


class DreamReport(Model):
    dry_run: bool
    light: Light
    deep: Deep
    rem: Rem
    warnings: list[str]


class Expired(Model):
    dry_run: bool
    count: int
    note_ids: list[str]


class Edge(Model):
    type: str
    from_id: str
    to_id: str
    score: float
    reason: str
    confirmed: bool


class Graph(Model):
    nodes: list[Note]
    edges: list[Edge]
    node_count: int
    edge_count: int
    edges_by_type: dict[str, int]
    warnings: list[str]


class NotesStatus(Model):
    total: int
    by_status: dict[str, int]
    by_type: dict[str, int]
    by_tier: dict[str, int]
    open_conflicts: int
    pending: int
    dreamed_at: datetime | None
    warnings: list[str]


class NoteRevision(Model):
    evidence: list[Citation] = Field([])
    erased_citations: int = Field(0)
    note_id: str
    version: int
    operation: str
    content: str
    type: str | None
    tags: list[str]
    confidence: str
    source: str
    tier: str
    status: str
    reinforced: int
    sources: list[str]
    created_at: datetime
    updated_at: datetime


class NoteRevisionPage(Model):
    items: list[NoteRevision]
    next_cursor: str | None


class Relation(Model):
    type: str
    from_id: str
    to_id: str
    score: float
    reason: str
    confirmed: bool
    note_id: str


class Relations(Model):
    items: list[Relation]
    warnings: list[str]


class RelatedNote(Model):
    evidence: list[Citation] = Field([])
    erased_citations: int = Field(0)
    note_id: str
    version: int
    operation: str
    content: str
    type: str | None
    tags: list[str]
    confidence: str
    source: str
    tier: str
    status: str
    reinforced: int
    sources: list[str]
    created_at: datetime
    updated_at: datetime
    conflicts_with: list[str] = Field([])
    suggested_winner: str | None = None
    withdrawn_sources: list[str] = Field([])
    relations: list[Relation]


class RelatedNotes(Model):
    items: list[RelatedNote]
    warnings: list[str]


class Problem(Model):
    file: str
    position: str
    message: str


class Preview(Model):
    ts: datetime | None
    local_time: str | None = None
    role: str
    name: str | None = None
    third_party: bool = Field(False)
    conversation_id: str | None = None
    content: str


class ImportReport(Model):
    dry_run: bool
    import_id: str | None = None
    format: str | None = None
    formats: list[str] = Field([])
    inserted: int = Field(0)
    ignored: int = Field(0)
    revisions_inserted: int = Field(0)
    revisions_ignored: int = Field(0)
    masked: int = Field(0)
    failed: int = Field(0)
    problems: list[Problem] = Field([])
    skipped: dict[str, int] = Field({})
    preview: list[Preview] = Field([])
    warnings: list[str] = Field([])


class Health(Model):
    status: str = Field("ok")
    version: str = Field("0.1.0")


class Readiness(Model):
    status: str = Field("ok")
    version: str = Field("0.1.0")
    warnings: list[str]
