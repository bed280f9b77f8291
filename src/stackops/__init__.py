"""What runs outside the workers: set-up, the link API, the keeper and backups."""
