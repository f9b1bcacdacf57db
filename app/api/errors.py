"""One error format, whatever went wrong."""

import math
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.errors import QuothError, invalid_fields
from app.text.clean import clean_json


class ErrorDetail(BaseModel):
    code: str = Field(examples=["INVALID_ARGUMENT"])
    message: str = Field(examples=["filter.conversation: unknown key"])
    details: dict[str, Any] | None = None


class ErrorBody(BaseModel):
    error: ErrorDetail
    detail: str = Field(description="The message again, where FastAPI clients look for it.")


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request is at fault. The message names the cause."},
    "5XX": {"model": ErrorBody, "description": "The database or a model is unavailable."},
}


def error_body(error: QuothError) -> dict[str, Any]:
    detail: dict[str, Any] = {"code": error.code, "message": error.message}
    if error.details:
        detail["details"] = error.details
    body: dict[str, Any] = clean_json({"error": detail, "detail": error.message}, max_depth=16)
    return body


def error_response(error: QuothError) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if error.status == HTTPStatus.UNAUTHORIZED else {}
    if error.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    return JSONResponse(error_body(error), error.status, headers)


def install_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(QuothError)
    async def on_quoth_error(_: Request, error: QuothError) -> Response:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def on_invalid_request(_: Request, error: RequestValidationError) -> Response:
        # The first step of a location only says body, query or path.
        problems = [{**problem, "loc": problem["loc"][1:] or problem["loc"]} for problem in error.errors()]
        return error_response(invalid_fields(problems))

    @app.exception_handler(HTTPException)
    async def on_framework_error(request: Request, error: HTTPException) -> Response:
        converted = QuothError(f"{error.detail}: {request.method} {request.scope['path'][:300]}. See /docs.")
        converted.status, converted.code = error.status_code, HTTPStatus(error.status_code).name
        response = error_response(converted)
        response.headers.update(error.headers or {})
        return response
