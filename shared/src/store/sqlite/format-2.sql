-- Format 2 adds the pieces of long text, which replies name in place of holding them. A piece is as young as the
-- youngest reply that has it, so pruning by age never takes one that a reply still needs.
CREATE TABLE pieces (id BLOB NOT NULL UNIQUE, used_at INTEGER NOT NULL, body BLOB NOT NULL) STRICT;
