"""The typed config: its schema, and loading it with errors that name the key."""
