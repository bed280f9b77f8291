"""Made-up files for the SFTP stand-in, so that a first start has something to load."""
