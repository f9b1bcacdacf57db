"""One short chat in the shape of each format that can be imported."""

import json

from tests.support.files import lines, zipped

ASKED, ANSWERED = "Is the pass open in May?", "通常开放 & clear."
FRIENDS_FACT = "I am allergic to kiwi fruit."
T0, T1 = "2025-05-06T07:00:00Z", "2025-05-06T07:00:09Z"
E0, E1 = 1746514800, 1746514809
THOUGHT = "Perhaps they are a goat."


def claude_without_parents():
    rows = [
        ("h2", "human", "Later", "2025-05-07T00:00:00Z"),
        ("a", "assistant", ANSWERED, T0),
        ("h", "human", ASKED, T0),
    ]
    messages = [dict(zip(("uuid", "sender", "text", "created_at"), row, strict=True)) for row in rows]
    return [{"uuid": "c", "name": "Alps", "chat_messages": messages}]


def deepseek(chat_id="d"):
    def node(parent, time, *fragments):
        listed = [{"type": kind, "content": text} for kind, text in fragments]
        return {"parent": parent, "message": {"inserted_at": time, "fragments": listed}}

    mapping = {
        "root": {"parent": None, "message": None},
        "1": node("root", T0, ("REQUEST", ASKED)),
        "2": node("1", T0, ("RESPONSE", "An earlier try")),
        "3": node("1", T1, ("THINK", THOUGHT), ("SEARCH", None), ("RESPONSE", ANSWERED)),
    }
    return [{"id": chat_id, "title": "Alps", "inserted_at": T0, "mapping": mapping}]


def open_webui():
    reply = f'<details type="reasoning" done="true">\n{THOUGHT}\n</details>\n{ANSWERED}'
    messages = {
        "q": {"parentId": None, "role": "user", "content": ASKED, "timestamp": E0},
        "shown": {"parentId": "q", "role": "assistant", "content": reply, "timestamp": E1},
        "later": {"parentId": "q", "role": "assistant", "content": "Another try", "timestamp": E1 + 5},
    }
    return {"id": "w", "title": "Alps", "history": {"currentId": "shown", "messages": messages}, "messages": []}


def librechat(nested):
    parts = [{"type": "think", "think": THOUGHT}, {"type": "text", "text": ANSWERED}]
    reply = {
        "messageId": "r",
        "createdAt": T1,
        "isCreatedByUser": False,
        "sender": "Marmot",
        "text": "",
        "content": parts,
    }
    asked = {"messageId": "q", "createdAt": T0, "isCreatedByUser": True, "sender": "User", "text": ASKED}
    messages = [asked | {"children": [reply]}] if nested else [asked, reply]
    return {"conversationId": "l", "title": "Alps", "recursive": nested, "messages": messages}


def gemini():
    record = {"header": "Gemini Apps", "products": ["Gemini Apps"], "time": T0}
    reply = [{"html": "<p>通常<i>开放</i> &amp; clear.</p>"}]
    return [record | {"title": "Used an extension"}, record | {"title": f"Prompted {ASKED}", "safeHtmlItem": reply}]


def claude_code(asked=ASKED, session="s"):
    def line(number, role, content, time=T1, **fields):
        message = {"role": role, "content": content}
        envelope = {
            "type": role,
            "uuid": f"{session}{number}",
            "sessionId": session,
            "cwd": "/srv/alps",
            "timestamp": time,
        }
        return envelope | {"message": message, **fields}

    return lines(
        {"type": "file-history-snapshot", "snapshot": {}},
        line(1, "user", THOUGHT, isMeta=True),
        line(2, "user", "<command-name>/clear</command-name>\n   <command-args></command-args>"),
        line(3, "user", [{"type": "text", "text": f"<system-reminder>{THOUGHT}</system-reminder>\n{asked}"}], T0),
        line(4, "assistant", [{"type": "thinking", "thinking": THOUGHT}, {"type": "tool_use", "input": {}}]),
        line(5, "user", [{"type": "tool_result", "content": FRIENDS_FACT}]),
        line(6, "user", THOUGHT, isSidechain=True),
        line(7, "assistant", [{"type": "text", "text": ANSWERED}]),
        line(8, "user", [{"type": "text", "text": "[Request interrupted by user]"}]),
        {"type": "custom-title", "customTitle": "Alps", "sessionId": session},
    )


def codex(with_events):
    def line(time, kind, **payload):
        return {"timestamp": time, "type": kind, "payload": payload}

    def item(time, role, *texts):
        return line(time, "response_item", type="message", role=role, content=[{"text": text} for text in texts])

    events = [
        line(T0, "event_msg", type="user_message", message=ASKED),
        line(T1, "event_msg", type="agent_message", message=ANSWERED),
    ]
    return lines(
        line(T0, "session_meta", id="x", cwd="/srv/alps"),
        item(T0, "developer", THOUGHT),
        item(T0, "user", f"<environment_context>{THOUGHT}</environment_context>", ASKED),
        *(events if with_events else []),
        line(T1, "response_item", type="function_call_output", output=FRIENDS_FACT),
        item(T1, "assistant", ANSWERED),
    )


def sharegpt():
    turns = [("human", ASKED), ("function_call", "{}"), ("observation", FRIENDS_FACT), ("gpt", ANSWERED)]
    return {"id": "g", "conversations": [{"from": speaker, "value": text} for speaker, text in turns]}


def telegram_chat():
    def message(number, name, text, **fields):
        times = {
            "date": f"2025-05-06T09:00:{9 if number > 1 else 0:02}",
            "date_unixtime": str(E1 if number > 1 else E0),
        }
        return {
            "id": number,
            "type": "message",
            **times,
            "from": name,
            "from_id": f"user{len(name)}",
            "text": text,
        } | fields

    rich = ["I am allergic to ", {"type": "bold", "text": "kiwi"}, " fruit."]
    messages = [
        message(1, "Ada", ASKED),
        message(2, "Boris", rich),
        message(3, "Boris", "", photo="a.jpg"),
        message(4, "Ada", "", type="service"),
    ]
    return {"name": "Boris", "type": "personal_chat", "id": 5, "messages": messages}


def slack():
    people = [{"id": "U1", "real_name": "Ada"}, {"id": "U2", "profile": {"real_name": "Boris"}}]
    day = [
        {"type": "message", "user": "U1", "ts": f"{E0}.000000", "text": ASKED},
        {"type": "message", "user": "U2", "ts": f"{E1}.000000", "text": FRIENDS_FACT},
        {"type": "message", "user": "U2", "ts": f"{E1}.000001", "text": "<@U2> has joined", "subtype": "channel_join"},
    ]
    return {"channels.json": [{"id": "C1", "name": "alps"}], "users.json": people, "alps/2025-05-06.json": day}


# By name: the format that the report names, and the file.
WITH_AN_ASSISTANT = {
    "deepseek": ("deepseek", json.dumps(deepseek())),
    "open webui": ("open_webui", json.dumps([{"id": "w", "title": "Alps", "user_id": "u", "chat": open_webui()}])),
    "open webui, bare": ("open_webui", json.dumps([open_webui()])),
    "librechat, nested": ("librechat", json.dumps(librechat(nested=True))),
    "librechat, flat": ("librechat", json.dumps(librechat(nested=False))),
    "gemini": ("gemini", zipped({"Takeout/Gemini Apps/MyActivity.json": gemini(), "Takeout/up.csv": "content\nx"})),
    "claude code": ("claude_code", claude_code()),
    "codex": ("codex", codex(with_events=True)),
    "codex, with no events": ("codex", codex(with_events=False)),
    "copilot": ("copilot", f"Conversation,Time,Author,Message\nAlps,{T0},AI,{ANSWERED}\nAlps,{T0},Human,{ASKED}\n"),
    "sharegpt": ("sharegpt", json.dumps([sharegpt()])),
    "sharegpt, as lines": ("sharegpt", lines(sharegpt())),
}
_ACCOUNT = {"personal_information": {"user_id": 3}, "chats": {"list": [telegram_chat() | {"type": "private_group"}]}}
# By name: the format, the file, and whether the file itself tells that Ada is the user.
BETWEEN_PEOPLE = {
    "telegram": ("telegram", json.dumps(telegram_chat(), indent=1), True),
    "telegram, an account": ("telegram", json.dumps(_ACCOUNT), True),
    "whatsapp, android": (
        "whatsapp",
        f"6/5/25, 06:59 - Messages are encrypted.\n6/5/25, 07:00 - Ada: {ASKED}\n"
        f"6/5/25, 07:01 - Boris: {FRIENDS_FACT}\n"
        "13/5/25, 07:02 - Boris: <Media omitted>\n13/5/25, 07:02 - Ada: You deleted this message\n",
        False,
    ),
    "whatsapp, ios": (
        "whatsapp",
        zipped(
            {
                "WhatsApp Chat - Boris/_chat.txt": f"[5/6/25, 7:00:00\u202fAM] Ada: {ASKED}\r\n"
                f"[5/6/25, 7:01:00\u202fAM] Boris: {FRIENDS_FACT} \u200e<This message was edited>\r\n"
                "\u200e[5/13/25, 7:02:00\u202fPM] Boris: \u200eBild weggelassen\r\n"
            }
        ),
        True,
    ),
    "slack": ("slack", zipped(slack()), False),
    "pywxdump": (
        "wechat",
        "id,MsgSvrID,type_name,is_sender,talker,room_name,msg,src,CreateTime\n"
        f'1,71,引用回复,1,Ada,Boris,"{ASKED}\n\n[引用](2025-05-05)Boris:{FRIENDS_FACT}",,2025/5/6 7:00\n'
        f"2,72,文本,0,Boris,Boris,{FRIENDS_FACT},,2025/5/6 7:01\n3,73,语音,0,Boris,Boris,语音,a.wav,2025/5/6 7:02\n",
        True,
    ),
    "wechatmsg": (
        "wechat",
        "localId,TalkerId,Type,SubType,IsSender,CreateTime,Status,StrContent,StrTime,Remark,NickName,Sender\n"
        f"1,4,1,0,1,{E0},2,{ASKED},2025-05-06 15:00:00,,Ada,wxid_a\n"
        f"2,4,1,0,0,{E1},2,{FRIENDS_FACT},2025-05-06 15:00:09,Boris,bb,wxid_b\n3,4,3,0,0,{E1},2,<msg/>,,,bb,wxid_b\n",
        True,
    ),
    "messenger": (
        "messenger",
        json.dumps(
            {
                "messages": [
                    {"sender_name": "Boris", "timestamp_ms": 1000 * E1, "content": FRIENDS_FACT},
                    {"sender_name": "Ada", "timestamp_ms": 1000 * E0, "content": ASKED},
                ]
            }
        ),
        False,
    ),
    "wechatmsg, in Chinese": (
        "wechat",
        f"消息ID,类型,发送人,时间,内容,备注,昵称\n1,文本,a,{T0},{ASKED},,Ada\n2,文本,b,{T1},{FRIENDS_FACT},Boris,\n"
        f"3,图片,b,{T1},【图片】,Boris,\n",
        False,
    ),
    "a phone's log": (
        "csv",
        f"Type,Time,Sender Name,Text\nOutgoing,{T0},Ada,{ASKED}\nIncoming,{T1},Boris,{FRIENDS_FACT}\n",
        True,
    ),
    "a table": ("csv", f"Sender,Text,Time\nAda,{ASKED},{T0}\nBoris,{FRIENDS_FACT},{T1}\n", False),
}
