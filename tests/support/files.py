"""Small files in the shapes that vendors export."""

import io
import json
import zipfile


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return data.getvalue()


def lines(*records):
    return "".join(
        f"{record if isinstance(record, str) else json.dumps(record, ensure_ascii=False)}\n" for record in records
    )


def node(key, parent, role, text, time=None, **fields):
    content = text if isinstance(text, dict) else {"content_type": "text", "parts": [text]}
    message = {"id": key, "author": {"role": role}, "create_time": time, "content": content, **fields}
    return {key: {"id": key, "parent": parent, "message": message}}


def chatgpt(name="trip", leaf="a2"):
    voice = [{"content_type": "image_asset_pointer"}, {"content_type": "audio_transcription", "text": "And hotels?"}]
    nodes = [
        {"root": {"id": "root", "parent": None, "message": None}},
        node("s", "root", "system", "rules", metadata={"is_visually_hidden_from_conversation": True}),
        node("p", "s", "user", {"content_type": "user_editable_context", "user_profile": "x"}),
        node("u1", "p", "user", "I fly to Kyoto in April", 1_700_000_000.5),
        node("old", "u1", "assistant", "A regenerated reply", 1_700_000_001),
        node("bio", "u1", "assistant", "Remember Kyoto", 1_700_000_002, recipient="bio"),
        node("t", "bio", "tool", "Saved", 1_700_000_003),
        node("a1", "t", "assistant", "Take the train.\ue200cite\ue202turn0\ue201", None, recipient="all"),
        node("u2", "a1", "user", {"content_type": "multimodal_text", "parts": voice}, 1_700_000_100),
        node("a2", "u2", "assistant", "Try a ryokan.", 1_700_000_101),
    ]
    mapping = {key: value for entry in nodes for key, value in entry.items()}
    for value in filter(None, (tree_node["message"] for tree_node in mapping.values())):
        value["id"] = f"{name}-{value['id']}"
    return {"id": name, "title": "Japan", "create_time": 1_699_999_999, "current_node": leaf, "mapping": mapping}


def claude():
    def message(key, parent, sender, minute, **fields):
        times = {"created_at": f"2026-03-01T10:0{minute}:00.000000Z"}
        return {"uuid": key, "parent_message_uuid": parent, "sender": sender, "text": "", **times, **fields}

    blocks = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "好的"}, {"type": "tool_use"}]
    messages = [
        message(
            "h1",
            "00000000-0000-4000-8000-000000000000",
            "human",
            0,
            text="看看这个",
            attachments=[{"extracted_content": "合同"}],
        ),
        message("new", "h1", "assistant", 2, text="not supported", content=blocks),
        message("old", "h1", "assistant", 1, text="An earlier try"),
    ]
    return {"uuid": "c1", "name": "", "chat_messages": messages}
