import asyncio
import re

from corridor.api.keys import SCOPES, CreateKey, RevokeKey, list_keys
from corridor.api.settings import ApiSettings
from tests.api import new_key, serve

UNKEYED = {"/health/live", "/health/ready", "/v1/callbacks/{anchor}"}
JSON = {"content-type": "application/json"}


async def test_every_endpoint_refuses_a_missing_key_and_the_wrong_scope(world, api):
    paths = (await api.using(None).get("/openapi.json")).ok["paths"]
    lacking, tried = {}, set()
    for template in paths.keys() - UNKEYED:
        for method, operation in paths[template].items():
            ((scope,),) = (each["key"] for each in operation["security"])
            assert scope.endswith(":read" if method == "get" else ":write")
            if scope not in lacking:
                lacking[scope] = await new_key(world, *set(SCOPES) - {scope})
            path = re.sub("{.*?}", "1", template)
            for key, expected in [
                (None, (401, "unauthorized")),
                (api.key[:-1], (401, "unauthorized")),
                (lacking[scope], (403, "missing_scope")),
            ]:
                reply = await api.using(key).call(method.upper(), path, data=b"{", headers=JSON)
                assert reply.refusal == expected, (method, template)
            tried.add(scope)
    assert tried >= set(SCOPES) - {"metrics:read"}


async def test_a_key_is_stored_hashed_and_stops_the_moment_it_is_revoked(world, api):
    usual = api.using((await world.decide(CreateKey(name="backend")))["key"])
    assert (await usual.get("/v1/payouts")).status == 200
    assert (await usual.post("/v1/pause", {"reason": "why not"})).refusal == (403, "missing_scope")
    stored = str([await world.sql("select * from api_keys"), await world.sql("select * from audit_log")])
    assert usual.key[3:-4] not in stored + str(await list_keys(world.app))
    await world.decide(RevokeKey(name="backend"))
    assert (await usual.get("/v1/payouts")).refusal == (401, "unauthorized")
    assert (await api.get("/v1/payouts")).status == 200


async def test_what_is_too_large_too_deep_or_not_json_is_refused_by_name(api):
    async def endless():
        for _ in range(20):
            yield b" " * 100_000

    for body, expected in [
        (b" " * 1_000_001, (413, "too_large")),
        (endless(), (413, "too_large")),
        (b"[" * 500_000, (422, "too_deep")),
        (b'"\\"' * 300_000 + b"[" * 17, (400, "invalid_json")),
        (b'{"name": ', (400, "invalid_json")),
        (b'{"name": "\xff"}', (400, "invalid_json")),
        (b'{"name": "\\ud800"}', (400, "invalid_json")),
        (b'{"name": "a\\u0000"}', (422, "invalid_request")),
        (b'{"name": "a", "name": "b"}', (400, "invalid_json")),
        (b'{"name": "a", "shard": 1' + b"0" * 5000 + b"}", (400, "invalid_json")),
    ]:
        assert (await api.post("/v1/customers", data=body, headers=JSON)).refusal == expected, str(body)[:50]
    assert (await api.post("/v1/customers", data={"name": "a"})).refusal == (415, "unsupported_media_type")
    assert (await api.post("/v1/customers", {"name": "[{" * 40})).status == 201
    assert (await api.post("/v1/customers", data=b'\xef\xbb\xbf{"name": "b"}', headers=JSON)).status == 201
    assert (await api.get("/v1/nothing")).refusal == (404, "not_found")
    assert (await api.call("DELETE", "/v1/payouts")).refusal == (405, "method_not_allowed")


async def test_one_keys_rate_does_not_touch_another(world):
    await world.reopen(api=ApiSettings(requests_per_second=1))
    api = await serve(world)
    replies = await asyncio.gather(*(api.get("/v1/routes") for _ in range(30)))
    refused = [each for each in replies if each.status != 200]
    assert 0 < len(refused) < 30
    assert {(*each.refusal, each.headers["retry-after"]) for each in refused} == {(429, "rate_limited", "1")}
    assert (await api.using(await new_key(world)).get("/v1/routes")).status == 200


async def test_with_the_first_shard_down_keys_still_work_and_can_be_revoked(sharded):
    api = await serve(sharded)
    (name,) = (each["name"] for each in await list_keys(sharded.app))
    async with sharded.shard_down(0):
        assert (await api.get("/v1/customers/globex")).ok["shard"] == 1
        assert (await api.get("/v1/customers/acme")).refusal == (503, "shard_unavailable")
        assert (await api.get("/health/ready")).ok == {"status": "ok", "unreachable_shards": [0]}
        (error,) = await asyncio.gather(sharded.decide(RevokeKey(name=name)), return_exceptions=True)
        assert "it is done on the others" in str(error)
    assert (await api.get("/v1/customers/acme")).refusal == (401, "unauthorized")
