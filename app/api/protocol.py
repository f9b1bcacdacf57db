"""uvicorn's fast HTTP parser, with the limit on a request's head that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEAD_BYTES = 256 * 1024


class BoundedHead(HttpToolsProtocol):
    """The parser keeps a path, a header or a trailer in memory until it ends, and before any key is checked."""

    _held = 0

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The path and the headers are over {_MAX_HEAD_BYTES} bytes.")

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held = 0
        super().on_message_complete()
