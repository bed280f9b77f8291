"""Prints the public half of the key with which the stack logs in to an SFTP server."""

from stackops import errors
from stackops.secrets.vault import Vault, public_key

if __name__ == "__main__":
    errors.run(lambda: print(public_key(Vault.load().secrets["sftp_private_key"])))
