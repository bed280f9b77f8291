"""Takes partners' files from SFTP into the warehouse. See docs/files.md."""
