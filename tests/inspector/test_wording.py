import json
import re

import pytest

from app.citations.submit_tool import SUBMIT
from app.main import app
from app.recall.agent.tool_specs import _SEARCHES
from app.transfer.readers import FORMATS
from app.transfer.schemas import ImportOptions
from tests.support.processes import ROOT

STATIC = ROOT / "app/inspector/static"


def labelled(table):
    body = re.search(rf"export const {table} = {{(.*?)}};", (STATIC / "labels.js").read_text(), re.DOTALL)[1]
    return set(re.findall(r'"?([\w-]+)"?: (?:t\(|")', body))


def test_every_text_of_the_page_has_its_chinese_and_none_is_left_over():
    translated = set(re.findall(r'^  "?(.+?)"?:\s+"', (STATIC / "zh.js").read_text(), re.MULTILINE))
    used = {text for path in STATIC.rglob("*.js") for text in re.findall(r'\bt\(\s*"([^"]+)"', path.read_text())}
    assert len(used) > 100 and used == translated


@pytest.mark.parametrize(
    ("table", "model", "field"),
    [
        ("ROLES", "Message", "role"),
        ("RECALL_STATUSES", "RecallResult", "status"),
        ("MODES", "RecallResult", "mode"),
        ("MODES", "ObservationItem", "mode"),
        ("OBSERVATION_KINDS", "ObservationItem", "kind"),
        ("TOPICS", "ProfileItem", "topic"),
        ("SECTIONS", "Section", "name"),
        ("OMISSIONS", "Omission", "reason"),
        ("OPERATIONS", "Note", "operation"),
        ("OPERATIONS", "MemoryRevision", "operation"),
        ("NOTE_STATUSES", "Note", "status"),
        ("NOTE_TYPES", "Note", "type"),
        ("TIERS", "Note", "tier"),
        ("CONFIDENCES", "Note", "confidence"),
        ("RELATIONS", "Relation", "type"),
    ],
)
def test_every_value_of_the_api_has_a_label(table, model, field):
    schema = app.openapi()["components"]["schemas"][model]["properties"][field]
    assert set(schema.get("anyOf", [schema])[0]["enum"]) - labelled(table) == set()


def test_every_signal_step_format_and_import_option_has_a_label():
    weights = json.loads((ROOT / "app/search/ranking/weights.json").read_text())
    assert {signal.split(".")[0] for model in weights.values() for signal in model["signals"]} == labelled("SIGNALS")
    assert {*_SEARCHES, SUBMIT} - labelled("STEPS") == set()
    assert {format.name for format in FORMATS} - labelled("FORMATS") == set()
    assert ImportOptions.model_fields.keys() - {"dry_run"} == labelled("IMPORT_OPTIONS")
