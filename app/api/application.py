"""Builds the FastAPI application around a service."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app import __version__, inspector
from app.api import (
    bench_routes,
    health_routes,
    log_routes,
    memory_routes,
    note_routes,
    proxy_routes,
    recall_routes,
    search_routes,
    transfer_routes,
    turn_routes,
)
from app.api.access import DOCS_ASSETS
from app.api.errors import install_error_handlers
from app.api.gate import Gate
from app.api.mcp_route import McpEndpoint
from app.service import Service

_DESCRIPTION = """
Long-term memory for LLM agents. Store messages, then recall them with quotes that were checked.

To try it, send the example of **Append Messages**, and then that of **Recall**.
"""


def create_app(opener: Callable[[], AbstractAsyncContextManager[Service]]) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with opener() as app.state.service:
            if app.state.service.settings.bench_routes:  # Settings are not known any earlier.
                app.include_router(bench_routes.router)
            yield

    app = FastAPIOffline(  # The page's scripts come from this server, not from a CDN.
        title="Quoth",
        version=__version__,
        description=_DESCRIPTION,
        lifespan=lifespan,
        static_url=DOCS_ASSETS,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        # An id that is empty by mistake must not turn one DELETE into a wider one.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    for routes in (
        log_routes,
        recall_routes,
        search_routes,
        memory_routes,
        turn_routes,
        proxy_routes,
        note_routes,
        transfer_routes,
        health_routes,
    ):
        app.include_router(routes.router)
    app.add_route("/mcp", McpEndpoint(), ["GET", "POST", "DELETE"], include_in_schema=False)  # type: ignore[arg-type]
    app.add_api_route("/", inspector.page, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount(inspector.ASSETS, inspector.Assets())
    app.add_middleware(Gate)
    install_error_handlers(app)
    _document_key(app)
    return app


def _document_key(app: FastAPI) -> None:
    """Add the API key to the OpenAPI document, for the Authorize button. The gate checks it, so no route has it."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"apiKey": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
