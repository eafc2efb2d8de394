"""A signer plug-in, as an operator would write one."""

import os

from stellar_sdk import Keypair


class Vault:
    async def sign(self, account, digest):
        if os.environ.get("VAULT_DOWN"):
            raise ConnectionError(f"cannot use {os.environ['VAULT_KEY']}")
        return Keypair.from_secret(os.environ["VAULT_KEY"]).sign(digest)
