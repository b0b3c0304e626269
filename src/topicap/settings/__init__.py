"""The name under which projects' Snakefiles import `read_configs`."""
