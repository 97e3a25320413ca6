"""What the containers of a compose lab run. Compose files in users' hands name these modules."""
