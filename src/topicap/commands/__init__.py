"""One module a subcommand, each with `HELP`, `add_arguments` and `run`."""
