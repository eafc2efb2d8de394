-- Every shard has a copy. A key works if any of them knows it, and none has it revoked.
create table api_keys (
    digest text collate "C" primary key,  -- SHA-256: a key is random, so it needs no slow hash
    name text collate "C" not null,
    hint text not null,  -- its last characters
    scopes text[] not null,
    person text collate "C",  -- who made it, and answers for what it does
    created_at timestamptz not null,
    revoked_at timestamptz
);
