class Problem(Exception):
    """Ends the command with this sentence and exit code 1."""
