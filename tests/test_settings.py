import tomllib

import pytest

from app.errors import SetupError, load_settings
from app.settings import BIGMODEL_URL, DEFAULT_EMBEDDING_MODEL, Settings
from tests.support.processes import ROOT


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_an_env_file_however_it_was_saved(tmp_path, encoding):
    (tmp_path / ".env").write_bytes(
        'PORT=9000\r\n# 端口\r\nexport QUOTH_API_KEY = "k"\r\nDATABASE_URL=\r\n'.encode(encoding)
    )
    settings = load_settings()
    assert (settings.port, settings.api_key.get_secret_value(), settings.database_url) == (9000, "k", None)


@pytest.mark.parametrize("key", ["", " ", "your_api_key_here", "<key>", "xxx", "changeme", "你的密钥"])
def test_a_placeholder_or_a_stray_openai_key_is_not_consent(monkeypatch, key):
    monkeypatch.setenv("BIGMODEL_API_KEY", key)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    settings = load_settings()
    assert (settings.embedding_base_url, settings.embedding_model) == (None, DEFAULT_EMBEDDING_MODEL)


def test_a_bigmodel_key_alone_selects_bigmodel_and_goes_nowhere_else():
    alone = Settings(bigmodel_api_key="abc.def")
    assert (alone.embedding_base_url, alone.embedding_api_key.get_secret_value()) == (BIGMODEL_URL, "abc.def")
    elsewhere = Settings(bigmodel_api_key="abc.def", embedding_base_url="http://127.0.0.1:1/v1", embedding_model="m")
    assert elsewhere.embedding_api_key is None
    assert Settings(bigmodel_api_key="abc.def", embedding_model="none").embedding_base_url is None


def test_an_endpoint_needs_a_model(monkeypatch):
    monkeypatch.setenv("QUOTH_EMBEDDING_BASE_URL", "http://127.0.0.1:1/v1")
    with pytest.raises(SetupError, match="QUOTH_EMBEDDING_MODEL"):
        load_settings()


def test_the_docs_name_every_setting():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in map(Settings.variable, Settings.model_fields) if f"`{name}`" not in page] == []


def test_uv_and_pip_are_given_the_same_pins():
    for_uv = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]["constraint-dependencies"]
    assert for_uv == (ROOT / "constraints.txt").read_text().splitlines()
