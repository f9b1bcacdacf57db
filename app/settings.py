"""Settings, read from the environment and from `.env` in the working folder."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.decoding import text_encoding

DEFAULT_EMBEDDING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BIGMODEL_URL = "https://open.bigmodel.cn/api/paas/v4"
MIB = 1024 * 1024
MAX_RETENTION_DAYS = 100_000

# What a template leaves where a key belongs: `<key>`, `${KEY}`, `sk-xxx`, `your_key`, Chinese text, or nothing.
_PLACEHOLDER = re.compile(
    r"<.*>|\$\{.*\}|(sk-)?(x+|\.+|\*+)|(your|replace|change|put|insert)[-_ ].*|changeme|placeholder"
    r"|todo|none|null|.*[\u4e00-\u9fff].*|",
    re.IGNORECASE,
)


def _unless_placeholder(value: object) -> object:
    if not isinstance(value, str):
        return value
    return None if _PLACEHOLDER.fullmatch(value.strip()) else value.strip()


def _http_url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https://, as in http://127.0.0.1:11434/v1")
    return value.strip().rstrip("/")


def _header_value(key: SecretStr) -> SecretStr:
    """Refuse a key that no header can hold. An HTTP library would refuse it later, with an error that quotes it."""
    value = key.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", value):
        raise ValueError("must be one line of ASCII, since it is sent in a header")
    return SecretStr(value)


def _json_object(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('must be a JSON object, as in {"temperature": 0.2}') from None


def _default_folder(kind: Literal["data", "cache"]) -> Path:
    # As root, PostgreSQL runs under another account, which cannot reach root's home.
    if os.name == "posix" and os.geteuid() == 0:
        return Path("/var/lib/quoth" if kind == "data" else "/var/cache/quoth")
    find = platformdirs.user_data_path if kind == "data" else platformdirs.user_cache_path
    return find("quoth", appauthor=False)


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
BaseUrl = Annotated[str, AfterValidator(_http_url)]
ProviderKey = Annotated[SecretStr, AfterValidator(_header_value)]


class Settings(BaseSettings):
    """Each field is the variable `QUOTH_<NAME>`, unless it has an alias."""

    model_config = SettingsConfigDict(env_prefix="QUOTH_", env_ignore_empty=True, extra="ignore")

    host: str = "127.0.0.1"
    port: int = Field(8001, validation_alias="port", ge=0, le=65535)
    workers: int = Field(1, ge=1, le=64)
    api_key: SecretStr | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    log_format: Annotated[Literal["auto", "text", "json"], BeforeValidator(str.lower)] = "auto"
    rate_limit: PositiveInt | None = None
    max_concurrent_recalls: PositiveInt = 64
    max_concurrent_imports: PositiveInt = 4
    redact: bool | None = None
    retention_days: float | None = Field(None, gt=0, le=MAX_RETENTION_DAYS)

    database_url: SecretStr | None = Field(None, validation_alias="database_url")
    database_pool_size: PositiveInt = 10
    statement_timeout_seconds: PositiveFloat = 30
    data_dir: Folder = Field(default_factory=lambda: _default_folder("data"))
    cache_dir: Folder = Field(default_factory=lambda: _default_folder("cache"))
    run_worker: bool = True

    bigmodel_api_key: Annotated[ProviderKey | None, BeforeValidator(_unless_placeholder)] = Field(
        None, validation_alias="bigmodel_api_key"
    )

    embedding_model: str = DEFAULT_EMBEDDING_MODEL
    embedding_base_url: BaseUrl | None = None
    embedding_api_key: ProviderKey | None = None
    embedding_dimensions: int | None = Field(None, ge=1, le=16_000)
    embedding_query_prefix: str = ""
    embedding_text_prefix: str = ""
    embedding_batch_size: PositiveInt = 32
    embedding_chunk_tokens: int = Field(400, ge=16)
    embedding_max_chunks: PositiveInt = 256
    embedding_timeout_seconds: PositiveFloat = 30
    embedding_threads: PositiveInt = min(4, os.cpu_count() or 1)

    ranking_weights: Path | None = None
    search_cache_mib: PositiveInt = 96

    llm_base_url: BaseUrl | None = None
    llm_model: str | None = None
    llm_api_key: ProviderKey | None = None
    llm_api: Literal["auto", "chat", "responses"] = "auto"
    llm_extra_body: Annotated[dict[str, Any], NoDecode, BeforeValidator(_json_object)] = {}
    llm_max_output_tokens: PositiveInt = 4096
    llm_context_tokens: int = Field(24_000, ge=2500)
    recall_max_rounds: PositiveInt = 6
    recall_max_tokens: int = Field(60_000, ge=2500)
    recall_max_seconds: PositiveFloat = 60
    skills_dir: Folder | None = None

    observe_tokens: int = Field(30_000, ge=100)
    reflect_tokens: int = Field(40_000, ge=100)
    observe_scope: Annotated[Literal["conversation", "user"], BeforeValidator(str.lower)] = "conversation"
    observe_buffering: bool = True
    observer_base_url: BaseUrl | None = None
    observer_model: str | None = None
    observer_api_key: ProviderKey | None = None

    proxy: bool = False
    proxy_base_url: BaseUrl | None = None
    proxy_model: str | None = None
    proxy_api_key: ProviderKey | None = None
    proxy_default_user: str | None = None
    proxy_context: Annotated[dict[str, Any], NoDecode, BeforeValidator(_json_object)] = {}
    proxy_memory_seconds: PositiveFloat = 5
    proxy_timeout_seconds: PositiveFloat = 600

    dream_interval_hours: float | None = Field(None, gt=0, le=24 * 366)

    bench_routes: bool = False
    judge_base_url: BaseUrl | None = None
    judge_model: str | None = None
    judge_api_key: ProviderKey | None = None

    max_body_bytes: PositiveInt = 32 * MIB
    max_body_values: PositiveInt = 250_000
    max_import_bytes: PositiveInt = 4096 * MIB
    max_batch_items: PositiveInt = 1000
    max_batch_cjk_chars: PositiveInt = 3_000_000
    max_content_bytes: PositiveInt = 2 * MIB
    # Two ids of four-byte characters must fit in one 2,704-byte index entry.
    max_id_chars: int = Field(256, ge=36, le=320)
    max_meta_bytes: PositiveInt = 64 * 1024
    max_meta_depth: int = Field(32, ge=1, le=128)
    max_query_chars: PositiveInt = 16_000
    max_note_chars: int = Field(16_000, ge=1000)
    max_working_memory_bytes: PositiveInt = 64 * 1024

    @model_validator(mode="after")
    def _choose_embedder(self) -> Self:
        is_model_named = "embedding_model" in self.model_fields_set
        if self.embedding_base_url and not is_model_named:
            raise ValueError("QUOTH_EMBEDDING_BASE_URL needs QUOTH_EMBEDDING_MODEL: name the remote model")
        if self.bigmodel_api_key and not is_model_named:
            self.embedding_base_url, self.embedding_model = BIGMODEL_URL, "embedding-3"
        if self.embedding_base_url == BIGMODEL_URL:
            self.embedding_api_key = self.embedding_api_key or self.bigmodel_api_key
        return self

    @model_validator(mode="after")
    def _choose_chat_model(self) -> Self:
        if self.bigmodel_api_key and self.llm_base_url in (None, BIGMODEL_URL):
            self.llm_base_url, self.llm_model = BIGMODEL_URL, self.llm_model or "glm-4.7"
            self.llm_api_key = self.llm_api_key or self.bigmodel_api_key
        if self.llm_model and self.llm_model.lower() == "none":
            self.llm_base_url = self.llm_model = None
        if bool(self.llm_base_url) != bool(self.llm_model):
            raise ValueError("a chat model needs both QUOTH_LLM_BASE_URL and QUOTH_LLM_MODEL")
        return self

    @model_validator(mode="after")
    def _check_observer(self) -> Self:
        has_own_model = self.observer_model and self.observer_model.lower() != "none"
        has_only_url = self.observer_base_url and not self.observer_model
        if (has_own_model or has_only_url) and not self.for_role("observer"):
            raise ValueError("without a chat model, set both QUOTH_OBSERVER_BASE_URL and QUOTH_OBSERVER_MODEL")
        return self

    @model_validator(mode="after")
    def _choose_upstream(self) -> Self:
        """The proxy forwards to the chat model by default. Another endpoint gets neither its key nor its name."""
        if not self.proxy_base_url or self.proxy_base_url == self.llm_base_url:
            self.proxy_base_url, self.proxy_model = self.llm_base_url, self.proxy_model or self.llm_model
            self.proxy_api_key = self.proxy_api_key or self.llm_api_key
        if self.proxy and not self.proxy_base_url:
            raise ValueError("QUOTH_PROXY needs a model to forward to: set QUOTH_PROXY_BASE_URL, or a chat model")
        return self

    def for_role(self, role: Literal["judge", "observer"]) -> Self | None:
        """These settings with the role's own model as the chat model, or None if the role has no model."""
        model, base_url, api_key = (getattr(self, f"{role}_{name}") for name in ("model", "base_url", "api_key"))
        changes: dict[str, object] = {"llm_model": model or self.llm_model}
        if base_url:  # Another endpoint gets neither the chat model's key nor its extra body.
            changes |= {"llm_base_url": base_url, "llm_api_key": None, "llm_extra_body": {}, "llm_api": "auto"}
        if api_key:
            changes["llm_api_key"] = api_key
        settings = self.model_copy(update=changes)
        has_model = settings.llm_base_url and settings.llm_model and settings.llm_model.lower() != "none"
        return settings if has_model else None

    def secrets(self) -> list[str]:
        """Every key, and the password in every URL."""
        hidden = [value.get_secret_value().strip() for _, value in self if isinstance(value, SecretStr)]
        urls = " ".join([*hidden, *(value for _, value in self if isinstance(value, str))])
        passwords = re.findall(r"://[^:/@\s]*:(\S+)@", urls)
        return [*hidden, *passwords, *map(unquote, passwords)]

    @classmethod
    def variable(cls, field: str) -> str:
        """The name under which an operator sets `field`."""
        aliased = field in cls.model_fields and cls.model_fields[field].validation_alias
        return (field if aliased else f"QUOTH_{field}").upper()

    @classmethod
    def from_environment(cls) -> Self:
        env_file = Path(".env")
        if not env_file.is_file():
            return cls()
        return cls(_env_file=env_file, _env_file_encoding=text_encoding(env_file.read_bytes()))


def bundled(folder: str) -> Path:
    """A folder that the wheel carries inside the package and a checkout keeps beside it."""
    package = Path(__file__).parent
    in_wheel = package / "bundled" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder
