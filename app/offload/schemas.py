"""Applies a caller's JSON Schema in a child process, which can be stopped if the schema is too slow."""

from typing import Any

from app.offload.processes import in_process_for
from app.text.json_schema import first_problem

_SECONDS = 1


async def schema_problem(schema: Any, data: Any, field: str | None) -> str | None:
    """What is wrong with the schema, or else with `data`. Without a `field` to call it, `data` is not checked."""
    try:
        return await in_process_for(_SECONDS, first_problem, schema, data, field)
    except TimeoutError:
        return f"{field or 'schema'}: the schema is too slow to apply. Simplify its patterns and references"
