"""A real-time lab with each of its processes in a container of its own."""

CONSOLE_PORT = 8791  # The port that compose publishes, and the default of `mrc console`.
