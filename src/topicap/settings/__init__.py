"""The config: its schema, the merging of files, and its rows and sweeps. Errors name the invalid key."""
