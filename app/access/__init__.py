"""Who may do what: API keys, what each grants, and how fast it may ask."""
