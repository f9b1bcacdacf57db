import json

import pytest

from app.text.secrets import Masker
from tests.support.exports import claude_code
from tests.support.quoth import contents, ok

# Put together here, so that no scanner takes this file for a leak.
KEY = "sk-" + "ant-api03-" + "aB3_" * 10
CARD = "4111 1111 " + "1111 1111"


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("密钥是", KEY, "。"),
        ('"line\\n', "sk-" + "proj-" + "Zx9" * 20, '"'),
        ("key=", "sk-" + "0a" * 16, ""),
        ("(", "ghp" + "_" + "a1" * 18, ")"),
        ("id ", "AKIA" + "Q7" * 8, " and"),
        ("", "xoxb" + "-1234567890-" + "aB" * 12, ""),
        ("?key=", "AIza" + "x1_" * 11 + "ab", "&q"),
        ("Authorization: Bearer ", "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + "." + "c1" * 9, "\n"),
        ("postgres://ada:", "s3cret!pw", "@db/quoth"),
        ('DB_PASSWORD="', "hunter2hunter2", '"'),
        ("", "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIE+/a\n-----END RSA PRIVATE KEY-----", "\nthanks"),
        ("卡号", CARD.replace(" ", ""), "谢谢"),
        ("Amex ", "3782-822463-10005", "."),
    ],
)
def test_a_secret_is_masked_and_its_surroundings_are_not(before, secret, after):
    masked = (masker := Masker()).masked(before + secret + after)
    assert masker.count == 1 and masked.startswith(f"{before}[redacted ") and masked.endswith(f"]{after}")


@pytest.mark.parametrize(
    "text",
    [
        "pip install scikit-learn and sk-learn-compatible-estimators-v2",
        "commit 3f9c2b7e8d1a4c6f9e0b1a2c3d4e5f6a7b8c9d0e, id 550e8400-e29b-41d4-a716-446655440000",
        "at 1746514800000, order 4111 1111 1111 1112, pi 0.4111111111111111, call 13800138000",
        "api_key = os.environ['KEY']; token = get_token_v2(user); password: correct",
        "postgres://ada:${PASSWORD}@db and http://localhost:8001/a@b",
    ],
)
def test_ordinary_text_is_left(text):
    assert Masker().masked(text) == text


async def test_by_default_only_coding_sessions_are_redacted(user):
    report = await user.load(claude_code(f"Use {KEY} and {CARD}"))
    assert report["masked"] == 2 and report["preview"][0]["content"] == "Use [redacted key] and [redacted card number]"
    assert (await user.load(claude_code(KEY, "other"), redact=False, dry_run=True))["masked"] == 0
    assert [
        (await user.load(f"content\n{KEY}", dry_run=True, **options))["masked"] for options in ({}, {"redact": True})
    ] == [0, 1]
    await user.say(KEY)
    assert (await user.try_get("/export")).text.count(KEY) == 1


async def test_with_the_setting_no_door_stores_a_secret(start):
    async with start(embedding_model="none", redact=True) as quoth:
        user = quoth.user()
        call = {
            "id": "1",
            "type": "function",
            "function": {"name": "sh", "arguments": json.dumps({"env": f"A=1\n{KEY}"})},
        }
        parts = [{"type": "text", "text": KEY, "cache_control": {}}]
        batch = [
            {"role": "assistant", "tool_calls": [call]},
            {"content": parts},
            {"content": "x", "meta": {"card": CARD}},
        ]
        assert ok(await user.try_say(*batch))["masked"] == 3
        assert (await user.load(f"content\n{KEY}", redact=False))["masked"] == 1
        history = [{"role": "user", "content": f"Mine is {KEY}"}, {"role": "assistant", "content": "Noted"}]
        for sent in (history[:1], [*history, {"role": "user", "content": "Thanks"}]):
            prepared = await user.send("POST", "/turns:prepare", {"messages": sent, "conversation_id": "c"})
            assert prepared["new"] == [len(sent) - 1]
            await user.send("POST", "/turns:commit", {"turn": prepared["turn"], "messages": [sent[-1], history[1]]})
        exported = (await user.try_get("/export")).text
        assert KEY not in exported and CARD not in exported and not contents(await user.lexical("api03"))
