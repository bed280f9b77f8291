"""Takes files from SFTP, S3 or a folder into the warehouse. See docs/files.md."""
