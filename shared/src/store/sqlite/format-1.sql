-- Format 1. The tables mirror the keys of the Redis store.

CREATE TABLE replies (key BLOB NOT NULL UNIQUE, stored_at INTEGER NOT NULL, body BLOB NOT NULL) STRICT;

CREATE TABLE ledgers (
    sweep     BLOB PRIMARY KEY,
    epoch     BLOB NOT NULL,
    run       BLOB NOT NULL,
    open      INTEGER,          -- NULL while its run starts
    allowance INTEGER,
    committed INTEGER NOT NULL DEFAULT 0,
    reserved  INTEGER NOT NULL DEFAULT 0,
    batched   INTEGER NOT NULL DEFAULT 0,
    first     INTEGER NOT NULL DEFAULT 0,
    next      INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE leases (
    key         BLOB NOT NULL,
    id          BLOB NOT NULL,
    sweep       BLOB NOT NULL,
    holder      BLOB NOT NULL,
    reservation INTEGER NOT NULL,
    sent        INTEGER NOT NULL,
    entry       BLOB NOT NULL,  -- what to book if it lapses
    PRIMARY KEY (key, id)
) STRICT, WITHOUT ROWID;

-- Leases that were booked as unconfirmed (lapsed), or that must not be booked again (settled).
CREATE TABLE ended_leases (
    sweep  BLOB NOT NULL,
    id     BLOB NOT NULL,
    lapsed INTEGER NOT NULL,
    PRIMARY KEY (sweep, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE charges (
    sweep  BLOB NOT NULL,
    number INTEGER NOT NULL,
    late   INTEGER NOT NULL,
    entry  BLOB NOT NULL,
    PRIMARY KEY (sweep, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE shelves (sweep BLOB NOT NULL, shelf TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, UNIQUE (sweep, shelf, name)) STRICT;

CREATE TABLE alive (member BLOB PRIMARY KEY, deadline INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE cards (kind TEXT NOT NULL, member BLOB NOT NULL, card BLOB NOT NULL, UNIQUE (kind, member)) STRICT;
CREATE TABLE clock (tick INTEGER, grace INTEGER NOT NULL) STRICT;
INSERT INTO clock VALUES (NULL, 0);
