"""Our Stellar accounts as the settings give them, and what signs for each."""

from pydantic import SecretStr
from stellar_sdk import Keypair, StrKey

from bridge.signing import LocalSigner, PluggedSigner, Signer, channel_keypair
from corridor.errors import CorridorError
from corridor.plug_ins import plug_in
from corridor.settings import Settings, required


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._seed = required(settings.channel_seed, "channel_seed").get_secret_value()
        self._local: list[Keypair] = []
        self._plugged: list[str] = []
        self.treasury = self._account("treasury", settings.treasury, settings.treasury_secret)
        self.escrow = self._account("escrow", settings.escrow, settings.escrow_secret)
        if self.treasury == self.escrow:
            raise CorridorError("the treasury and the escrow must be two accounts")
        self.top_up_account = None
        if secret := settings.top_up_secret or settings.top_up_account or settings.test_issuer_secret:
            self.top_up_account = self._account(
                "top_up", settings.top_up_account, secret if isinstance(secret, SecretStr) else None
            )
        self.signer: Signer = LocalSigner(self._local, self._seed)
        if self._plugged:
            self.signer = PluggedSigner(
                plug_in("signer", required(settings.signer, "signer")), self._plugged, self.signer
            )

    def channel(self, number: int) -> str:
        return channel_keypair(self._seed, number).public_key

    def _account(self, name: str, address: str | None, secret: SecretStr | None) -> str:
        if address is not None and secret is None and self._settings.signer:
            if not StrKey.is_valid_ed25519_public_key(address):
                raise CorridorError(f"the {name} account {address} has a typing mistake in it")
            self._plugged.append(address)
            return address
        self._local.append(found := keypair(secret, f"{name}_secret"))
        if address not in (None, found.public_key):
            raise CorridorError(f"{name}_secret is not the key of {address}")
        return found.public_key


def keypair(secret: SecretStr | None, name: str) -> Keypair:
    try:
        return Keypair.from_secret(required(secret, name).get_secret_value())
    except ValueError:
        raise CorridorError(f"{name} is not a Stellar secret key") from None  # The SDK's error quotes it.
