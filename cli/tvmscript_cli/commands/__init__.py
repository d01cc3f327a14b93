"""One module for each command, with `execute(options) -> status`. Each is imported on use."""
