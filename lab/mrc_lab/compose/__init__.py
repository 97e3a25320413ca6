"""A real-time lab with each of its processes in a container of its own."""
