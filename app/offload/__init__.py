"""Keeps work that grows with users' text off the event loop, so that it holds up no other request."""

from app.offload.processes import in_process, in_process_for
from app.offload.threads import LONG, in_thread, json_effort, total_chars

__all__ = ["LONG", "in_process", "in_process_for", "in_thread", "json_effort", "total_chars"]
