"""One call before a model turn: working memory, observations, evidence and the last messages, within a budget."""
