"""Whether two notes contradict each other: by rules over their words, and by a chat model if one is set."""
