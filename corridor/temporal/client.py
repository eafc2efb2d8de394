"""Connecting to Temporal, and naming what is ours there."""

from datetime import timedelta
from functools import cache

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, TLSConfig

from corridor.app import Corridor
from corridor.errors import CorridorError
from corridor.settings import Settings

_PATIENCE = timedelta(seconds=10)


async def connect(settings: Settings) -> Client:
    temporal = settings.temporal
    authority, certificate, key = files = [
        (settings.home / each).read_bytes() if each else None
        for each in (temporal.ca_file, temporal.certificate_file, temporal.key_file)
    ]
    tls = TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)
    try:
        client = await Client.connect(
            temporal.address,
            namespace=temporal.namespace,
            api_key=temporal.api_key.get_secret_value() if temporal.api_key else None,
            tls=tls if temporal.tls or temporal.api_key or files != [None] * 3 else False,
            connect_timeout=_PATIENCE,
            runtime=_runtime(),
        )
        request = DescribeNamespaceRequest(namespace=temporal.namespace)
        await client.workflow_service.describe_namespace(request, timeout=_PATIENCE)
    except (RuntimeError, ValueError, RPCError) as error:
        raise CorridorError(f"Temporal at {temporal.address} cannot be used: {error}") from None
    return client


def queue_of(shard: Corridor) -> str:
    """Apart from every other shard's and installation's, and the same after a restore."""
    installation = shard.identities.digest("temporal", shard.settings.network_passphrase).hex()[:16]
    return f"{shard.settings.temporal.prefix}-{installation}-{shard.shard}"


@cache
def _runtime() -> Runtime:
    # The library's own lines would come between ours in another format. The worker logs what fails.
    return Runtime(telemetry=TelemetryConfig(logging=None))
