"""The container's half of the commands of `scripts/stack` that need a secret. Each runs as a module."""
