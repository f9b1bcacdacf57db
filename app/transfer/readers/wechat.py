"""WeChat's chats, in the CSV forms of PyWxDump and of WeChatMsg."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

from app.transfer.file_times import on_local_clock
from app.transfer.readers.columns import plain_name
from app.transfer.readers.tables import Row, has_header, read_rows
from app.transfer.records import NOTICES, BadRecord, MessageRecord, Record, SkippedItems, TitleRecord
from app.transfer.source import ImportFormat, ImportSource

_PYWXDUMP = frozenset(["issender", "talker", "createtime"])
_WECHATMSG = frozenset(["issender", "strcontent", "createtime"])
_WECHATMSG_3 = frozenset(["类型", "发送人", "时间", "内容", "备注", "昵称"])  # It does not say who the owner is.
_TEXT_TYPES = ("引用", "引用消息", "文本", "引用回复", "带有引用的文本消息")
# What follows it is the other person's message that is being answered.
_QUOTATION = re.compile(r"\s{0,4}(?:\[引用\]|\n引用[：:])")
_GROUP_SPEAKER = re.compile(r"wxid_\w{1,40}:\n")


def _is_header(columns: set[str]) -> bool:
    names = {plain_name(column[:100]) for column in columns}
    return names >= _PYWXDUMP or names >= _WECHATMSG or names >= _WECHATMSG_3


def _read(source: ImportSource) -> Iterator[Record]:
    for row in read_rows(source, _is_header):
        if not isinstance(row, Row):
            yield row
            continue
        cells = {plain_name(name): cell for name, cell in row.cells.items()}
        is_sender = _number(cells.get("issender", ""))
        has_type = cells.get("typename") or _number(cells.get("type", ""))
        if cells.keys() >= _WECHATMSG_3:
            yield _of_wechatmsg_3(row.position, cells, source.file.name)
        elif is_sender not in (0, 1) or not has_type or "createtime" not in cells:
            yield BadRecord(
                row.position, "does not say who spoke, when, and whether it is text. The row may be cut short."
            )
        else:
            read = _of_wechatmsg if "strcontent" in cells else _of_pywxdump
            yield from read(row.position, cells, is_sender == 1)


def _is_text(cells: dict[str, str]) -> bool:
    return cells.get("typename", "").strip() in _TEXT_TYPES or _number(cells.get("type", "")) == 1


def _number(cell: str) -> float | None:
    """Returns a cell's number, even if a spreadsheet has written it as 1.0 or TRUE, or None if it has none."""
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(cell.strip().lower(), cell))
    return None


def _of_pywxdump(position: str, cells: dict[str, str], is_me: bool) -> Iterator[Record]:
    text = _QUOTATION.split(cells.get("msg") or _inner_text(cells.get("content", "")), maxsplit=1)[0]
    if not _is_text(cells) or not text.strip():
        yield SkippedItems(NOTICES)
        return
    # The row's own id is a counter. A spreadsheet may have rounded the server's, which then names many messages.
    server_id = cells.get("msgsvrid", "").strip()
    is_whole = server_id.isdigit() and int(server_id) and not (len(server_id) > 15 and server_id.endswith("000"))
    fields = {
        "message_id": f"wechat-{server_id}" if is_whole else None,
        "ts": cells["createtime"].strip(),
        "name": cells.get("talker", "").strip() or None,
        "conversation_id": cells.get("roomname", "").strip() or None,
    }
    yield MessageRecord(position, fields | {"role": "user", "content": text, "meta": {"source": "wechat"}}, is_me=is_me)


def _inner_text(content: str) -> str:
    """Returns the text of a `content` cell, which in older files is JSON."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return str(json.loads(content)["msg"])
    return "" if content.startswith("{") else content


def _of_wechatmsg(position: str, cells: dict[str, str], is_me: bool) -> Iterator[Record]:
    text = _GROUP_SPEAKER.sub("", cells.get("strcontent", ""), count=1)
    if not _is_text(cells) or not text.strip():
        yield SkippedItems(NOTICES)
        return
    names = [cells.get(column, "").strip() for column in ("remark", "nickname", "sender")]
    chat = cells.get("talkerid", "").strip() or None
    fields = {
        "ts": on_local_clock(cells["createtime"].strip(), cells.get("strtime")),
        "name": next(filter(None, names), None),
        "conversation_id": chat,
    }
    if not is_me:
        yield TitleRecord(chat, fields["name"])
    yield MessageRecord(position, fields | {"role": "user", "content": text, "meta": {"source": "wechat"}}, is_me=is_me)


def _of_wechatmsg_3(position: str, cells: dict[str, str], file_name: str) -> Record:
    text = _QUOTATION.split(cells["内容"], maxsplit=1)[0]
    if cells["类型"].strip() not in _TEXT_TYPES or not text.strip():
        return SkippedItems(NOTICES)
    name = cells["备注"].strip() or cells["昵称"].strip() or cells["发送人"].strip()
    fields = {"ts": cells["时间"].strip(), "role": "user", "name": name, "content": text, "meta": {"source": "wechat"}}
    return MessageRecord(
        position, fields, speaker_id=cells["发送人"].strip(), made_up_conversation=PurePath(file_name).stem
    )


FORMAT = ImportFormat(
    "wechat",
    lambda source: has_header(source, _is_header),
    _read,
    has_global_ids=True,
    comes_with_other_files=False,
    may_be_newest_first=True,
    is_between_people=True,
)
