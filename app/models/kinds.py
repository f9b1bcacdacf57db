"""The kinds of sentence that the tuned model tells apart."""

from enum import IntEnum


class Kind(IntEnum):
    """The order is that of the model's outputs, so a change here calls for tuning it again."""

    SAID = 0  # States a fact of the speaker's life, perhaps in passing.
    UPDATE = 1  # States that such a fact has changed.
    OTHER = 2  # States a fact about someone else.
    UNREAL = 3  # A wish, a hypothetical or role-play.
    PASTED = 4  # Someone else's words.
    GENERAL = 5  # Trivia or a task that has nothing to do with the speaker's life.
    REQUEST = 6  # Asks for help that a fact of the speaker's life bears on.
    ASK = 7  # Asks what is known of the speaker's life.
    FOLLOWUP = 8  # Asks something that only the message before it makes clear.
    TALK = 9  # Asks about an earlier conversation.
    REPLY = 10  # An assistant's answer.
    UNKNOWN = 11  # A reply that has no answer.
    PROMPT = 12  # An assistant's question to the person.
    FILLER = 13  # A greeting, thanks or an acknowledgement.
