CREATE SCHEMA IF NOT EXISTS receiptlog;

CREATE TABLE receiptlog.installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    version  integer NOT NULL,
    -- The server that every node has confirmed.
    server   text NOT NULL
);
INSERT INTO receiptlog.installation (version, server) VALUES (0, '');

CREATE TABLE receiptlog.nodes (
    id        text PRIMARY KEY,
    seen_at   timestamptz NOT NULL DEFAULT now(),
    -- The server that the node last reached, and whether it has checked its last-signed files there.
    server    text NOT NULL DEFAULT '',
    confirmed boolean NOT NULL DEFAULT false
);

-- The spare room lets a commit replace its row within the page.
CREATE TABLE receiptlog.logs (
    id    integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text COLLATE "C" NOT NULL UNIQUE,
    -- JSON. It is null only inside the transaction that creates the log.
    state bytea
) WITH (fillfactor = 50);

CREATE TABLE receiptlog.tiles (
    log    integer NOT NULL,
    level  smallint NOT NULL,
    index  bigint NOT NULL,
    hashes bytea NOT NULL,
    PRIMARY KEY (log, level, index)
);
-- Hashes do not compress.
ALTER TABLE receiptlog.tiles ALTER hashes SET STORAGE EXTERNAL;

-- The first occurrence of each leaf.
CREATE TABLE receiptlog.leaves (
    index bigint NOT NULL,
    log   integer NOT NULL,
    hash  bytea NOT NULL,
    PRIMARY KEY (log, hash)
);

CREATE TABLE receiptlog.records (
    log   integer NOT NULL,
    kind  text COLLATE "C" NOT NULL,
    key   bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (log, kind, key)
);
