"""A quote with its place, and a claim that rests on quotes."""

from typing import Literal

from pydantic import BaseModel, Field

Match = Literal["strong", "weak"]
Finding = Literal["answered", "wrong_premise", "not_given", "contradictory"]


class Citation(BaseModel):
    message_id: str
    quote: str
    start: int = Field(description="`content[start:end] == quote`, counted in code points.")
    end: int
    retracted: bool = Field(
        False,
        description="Present if the message was retracted after it was cited.",
        exclude_if=lambda value: not value,
    )


class Claim(BaseModel):
    text: str
    citations: list[Citation]
    match: Match | None = Field(None, description="In extractive mode. A weak quote is only possibly relevant.")
    rank: int | None = Field(None, description="In extractive mode. 1 is the best.")
