"""The server's memory while it imports a large generated file of each format.

python -m experiments.performance.imports [--megabytes 500] [--only FORMAT ...] [--store]

Each file is a dry run, which reads, stages and drafts all of it. Storing is the same for all formats, and
--store includes it.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil

from app.settings import MIB
from experiments.driver import key_header, own_service

_TEXT = "The ferry leaves at nine, and 渡轮九点出发. " * 50
_EPOCH = 1_700_000_000
_TURNS = 20


class Shape(NamedTuple):
    opening: str
    record: Callable[[int], Any]  # By its number: a line of text, or a JSON value.
    between: str = "\n"
    closing: str = "\n"


def _iso(number: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(_EPOCH + number))


def _array(record: Callable[[int], Any], opening: str = "[", closing: str = "]") -> Shape:
    return Shape(opening, record, ",", closing)


def _chat(number: int, message: Callable[[str, str, bool], Any]) -> dict[str, Any]:
    """Messages by their ids. `message` takes an id, its parent's, and whether it is the user's."""
    return {f"{number}-{at}": message(f"{number}-{at}", f"{number}-{at - 1}", at % 2 == 0) for at in range(_TURNS)}


def _role(is_user: bool) -> str:
    return "user" if is_user else "assistant"


def _chatgpt(_: str, parent: str, is_user: bool) -> Any:
    message = {"author": {"role": _role(is_user)}, "create_time": _EPOCH, "content": {"parts": [_TEXT]}}
    return {"parent": parent, "message": message}


def _claude(key: str, _: str, is_user: bool) -> Any:
    return {"uuid": key, "sender": "human" if is_user else "assistant", "text": _TEXT, "created_at": _iso(0)}


def _deepseek(_: str, parent: str, is_user: bool) -> Any:
    fragment = {"type": "REQUEST" if is_user else "RESPONSE", "content": _TEXT}
    return {"parent": parent, "message": {"inserted_at": _iso(0), "fragments": [fragment]}}


def _open_webui(_: str, parent: str, is_user: bool) -> Any:
    return {"parentId": parent, "role": _role(is_user), "content": _TEXT, "timestamp": _EPOCH}


def _librechat(key: str, parent: str, is_user: bool) -> Any:
    return {
        "messageId": key,
        "parentMessageId": parent,
        "isCreatedByUser": is_user,
        "text": _TEXT,
        "createdAt": _iso(0),
    }


def _claude_code(number: int) -> Any:
    message = {"role": "user", "content": _TEXT}
    return {"type": "user", "uuid": f"u{number}", "sessionId": "s", "timestamp": _iso(number), "message": message}


def _telegram(number: int) -> Any:
    return {"id": number, "type": "message", "date_unixtime": str(_EPOCH + number), "from": "Ada", "text": _TEXT}


SHAPES = {
    "chatgpt": _array(lambda n: {"id": f"c{n}", "mapping": _chat(n, _chatgpt)}),
    "claude": _array(lambda n: {"uuid": f"c{n}", "chat_messages": list(_chat(n, _claude).values())}),
    "deepseek": _array(lambda n: {"id": f"c{n}", "mapping": _chat(n, _deepseek)}),
    "open_webui": _array(lambda n: {"id": f"c{n}", "history": {"messages": _chat(n, _open_webui)}}),
    "librechat": _array(lambda n: {"conversationId": f"c{n}", "messages": list(_chat(n, _librechat).values())}),
    "sharegpt": _array(lambda n: {"id": f"c{n}", "conversations": [{"from": "human", "value": _TEXT}] * _TURNS}),
    "gemini": _array(lambda n: {"header": "Gemini Apps", "title": f"Prompted {_TEXT}", "time": _iso(-n)}),
    "claude_code": Shape("", _claude_code),
    "codex": Shape(
        "", lambda n: {"timestamp": _iso(n), "type": "event_msg", "payload": {"type": "user_message", "message": _TEXT}}
    ),
    "telegram": _array(
        _telegram, '{"chats": {"list": [{"name": "B", "type": "personal_chat", "id": 1, "messages": [', "]}]}}"
    ),
    "slack": _array(lambda n: {"type": "message", "user": "U1", "ts": f"{_EPOCH + n}.000100", "text": _TEXT}),
    "messenger": _array(lambda n: {"sender_name": "Ada", "timestamp_ms": 1000 * (_EPOCH - n), "content": _TEXT}),
    "whatsapp": Shape("", lambda n: f"{time.strftime('%d/%m/%Y, %H:%M', time.gmtime(_EPOCH + 60 * n))} - Ada: {_TEXT}"),
    "wechat": Shape(
        "MsgSvrID,type_name,is_sender,talker,msg,CreateTime\n", lambda n: f'{n + 1},文本,1,a,"{_TEXT}",{_iso(n)}'
    ),
    "copilot": Shape("Conversation,Time,Author,Message\n", lambda n: f'c,{_iso(-n)},Human,"{_TEXT}"'),
    "messages": Shape("", lambda n: {"role": "user", "content": _TEXT, "ts": _iso(n)}),
    "csv": Shape("role,content,ts\n", lambda n: f'user,"{_TEXT}",{_iso(n)}'),
}


def _blocks(shape: Shape, size: int) -> Iterator[bytes]:
    yield shape.opening.encode()
    number = 0
    while size > 0:
        record = shape.record(number)
        text = record if isinstance(record, str) else json.dumps(record, ensure_ascii=False)
        yield (block := (shape.between * bool(number) + text).encode())
        number, size = number + 1, size - len(block)
    yield shape.closing.encode()


def _measure(name: str, size: int, import_url: str, server: psutil.Process, idle: int) -> None:
    with tempfile.TemporaryFile() as file, httpx.Client(headers=key_header(), timeout=None, trust_env=False) as http:
        file.writelines(_blocks(SHAPES[name], size))
        file.seek(0)
        began, peak = time.perf_counter(), 0
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(http.post, import_url, content=file)
            while not wait([sending], 0.05).done:
                peak = max(peak, server.memory_info().rss)
    report = sending.result().raise_for_status().json()
    if report["format"] != name or report["failed"]:
        raise SystemExit(f"{name} was not read as itself: {report}")
    seconds = time.perf_counter() - began
    print(
        f"{name:12}{report['inserted']:9} messages{seconds:6.0f} s{(peak - idle) / MIB:6.0f} MiB above idle", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--store", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)  # Under root, the database runs in another account.
        with own_service({"QUOTH_DATA_DIR": f"{folder}/data", "QUOTH_EMBEDDING_MODEL": "none"}) as (url, server):
            idle = server.memory_info().rss
            for name in options.only:
                import_url = f"{url}/v1/users/{name}/import?dry_run={not options.store}"
                _measure(name, options.megabytes * 10**6, import_url, server, idle)


if __name__ == "__main__":
    main()
