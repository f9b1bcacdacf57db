"""`quoth keys`."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.common import AsJson, checked, say, show, table, with_core

if TYPE_CHECKING:
    from app.access.keys import KeyInfo, KeyList, NewKey

commands = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")


class Scope(StrEnum):
    read = "read"
    write = "write"
    admin = "admin"


@commands.command()
def create(
    scope: Annotated[
        Scope, typer.Option(case_sensitive=False, help="write also reads, and admin also erases.")
    ] = Scope.read,
    user: Annotated[
        str | None,
        typer.Option(
            "--user", "-u", callback=checked("user_id"), help="Bind it to one user.", show_default="all users"
        ),
    ] = None,
    user_prefix: Annotated[
        str | None,
        typer.Option(callback=checked("user_prefix"), help="Bind it to a tenant: the users whose ids begin with this."),
    ] = None,
    name: Annotated[str | None, typer.Option(callback=checked("name"), help="What it is for.")] = None,
    rate_limit: Annotated[
        int | None, typer.Option(min=1, max=2**31 - 1, help="Requests a minute.", show_default="QUOTH_RATE_LIMIT")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    new_key = with_core(lambda core: core.keys.create(name, scope.value, user, rate_limit, user_prefix))
    show(new_key, as_json, _print_key)


@commands.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """Show every key's id and what it may do."""
    show(with_core(lambda core: core.keys.listing()), as_json, _print_keys)


@commands.command()
def revoke(key: Annotated[str, typer.Argument(help="Its id, or the key itself.")], as_json: AsJson = False) -> None:
    """Running servers refuse the key within a second."""
    show(with_core(lambda core: core.keys.revoke(key)), as_json, lambda info: say(f"Revoked {info.key_id}."))


def _bound_to(key: KeyInfo) -> str | None:
    return f"{key.user_prefix}…" if key.user_prefix else key.user_id


def _print_key(new: NewKey) -> None:
    """Standard output has only the key, so that a script can take it."""
    say(f"Key {new.key_id}: {new.scope}, for {_bound_to(new) or 'all users'}. It is shown only this once.", err=True)
    say(new.key)


def _print_keys(keys: KeyList) -> None:
    rows = (
        [
            key.key_id,
            key.scope,
            _bound_to(key) or "(all)",
            key.rate_limit,
            f"{key.created_at:%Y-%m-%d}",
            f"{key.revoked_at:%Y-%m-%d}" if key.revoked_at else None,
            key.name,
        ]
        for key in keys.items
    )
    table(["id", "scope", "user", "a minute", "created", "revoked", "name"], rows, "No keys.")
