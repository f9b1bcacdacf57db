"""How every route reads its request: bounded JSON, no unknown query keys, and ids from paths and headers."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator, TypeAdapter, ValidationError

from app.access.authorised import AuthorisedId
from app.access.grant import Grant, Scope
from app.api.bodies import PARSING_SPEED, json_bytes, parse_json, refuse_body
from app.api.errors import ERROR_RESPONSES
from app.errors import InvalidArgument, Unauthenticated, invalid_fields
from app.log.fields import checked_id
from app.offload import in_thread
from app.service import Service
from app.settings import Settings


class _JsonRequest(Request):
    """Reads the body as JSON whatever its Content-Type says, so that a bare `curl -d` works."""

    async def read(self, settings: Settings, model: TypeAdapter[Any]) -> None:
        """Read and validate the body, off the event loop if it is large, and leave it where FastAPI looks for it."""
        body = await json_bytes(self, settings)
        self._body = bytes(body[:1])  # FastAPI looks only at whether there is one.
        if body:
            self._json = await in_thread(len(body) // PARSING_SPEED, lambda: _validated(parse_json(body), model))


def _validated(body: Any, model: TypeAdapter[Any]) -> Any:
    try:
        return model.validate_python(body)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
        raise invalid_fields([{**problem, "loc": problem["loc"] or ("body",)} for problem in problems]) from None


def needs(scope: Scope) -> dict[str, Any]:
    """A route's `openapi_extra`. Without it, GET needs a key that may read, and any other method one that may write."""
    return {"x-scope": scope}


class StrictRoute(APIRoute):
    """A route that checks the key's scope, and refuses any query key or body that it does not take."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        is_read = self.methods in ({"GET"}, {"HEAD"})
        self.openapi_extra = needs("read" if is_read else "write") | (self.openapi_extra or {})
        scope = self.openapi_extra["x-scope"]
        # A route takes its whole query string as one model.
        query_models: list[Any] = [param.field_info.annotation for param in self.dependant.query_params]
        query_keys = {key for model in query_models for key in model.model_fields}
        body_type: Any = self.body_field.field_info.annotation if self.body_field else None
        body_model = TypeAdapter(body_type) if body_type else None
        takes_no_body = not is_read and "requestBody" not in self.openapi_extra

        async def handle_strictly(request: Request) -> Response:
            request.scope["grant"].require(scope)
            _check_query_keys(request, query_keys)
            if body_model:
                headers = [(key, value) for key, value in request.scope["headers"] if key != b"content-type"]
                request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
                request = _JsonRequest(request.scope, request.receive)
                await request.read(request.app.state.service.settings, body_model)
            elif takes_no_body:
                await refuse_body(request)
            return await handle(request)

        return handle_strictly


def _check_query_keys(request: Request, known: set[str]) -> None:
    for key in request.query_params:
        if key not in known:
            raise InvalidArgument(
                f"{key[:100]}: unknown query key. This route takes {', '.join(sorted(known)) or 'none'}."
            )
        if len(request.query_params.getlist(key)) > 1:
            raise InvalidArgument(f"{key}: given more than once")


def make_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictRoute, responses=ERROR_RESPONSES)


def path_id(field: str, example: str) -> tuple[Any, AfterValidator]:
    """The annotations of an id in a path: its example, and a validator that unescapes and checks it."""
    return Path(examples=[example]), AfterValidator(lambda value: checked_id(unquote(value), field))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _grant(request: Request) -> Grant:
    grant: Grant = request.scope["grant"]
    return grant


def user_from_header(grant: Grant, value: str | None) -> AuthorisedId:
    if not value:
        raise Unauthenticated("The X-User-Id header is needed, to say whose memory this is.")
    try:
        # The server has read the header's bytes as Latin-1.
        return grant.authorise(checked_id(unquote(value.encode("latin-1").decode(), errors="strict"), "user_id"))
    except UnicodeDecodeError:
        raise InvalidArgument("X-User-Id: is not UTF-8") from None


async def _header_user(
    request: Request,
    x_user_id: Annotated[str | None, Header(description="Required. UTF-8, percent-encoded.", examples=["ada"])] = None,
) -> AuthorisedId:
    return user_from_header(await _grant(request), x_user_id)


async def _path_user(request: Request, user_id: Annotated[str, Path(examples=["ada"])]) -> AuthorisedId:
    return (await _grant(request)).authorise(checked_id(unquote(user_id), "user_id"))


Core = Annotated[Service, Depends(_service)]
Caller = Annotated[Grant, Depends(_grant)]
HeaderUser = Annotated[AuthorisedId, Depends(_header_user)]
PathUser = Annotated[AuthorisedId, Depends(_path_user)]
PathMessage = Annotated[str, *path_id("message_id", "m1")]
PathConversation = Annotated[str, *path_id("conversation_id", "dinner")]
