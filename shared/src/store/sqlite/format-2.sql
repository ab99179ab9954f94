-- Format 2 adds the pieces of long text, which replies name in place of holding them. A piece is as young as the
-- youngest reply that has it, so pruning by age never takes one that a reply still needs.
CREATE TABLE pieces (id BLOB NOT NULL UNIQUE, used_at INTEGER NOT NULL, body BLOB NOT NULL) STRICT;

-- Charges come and go in order, so with row ids each transaction changes one page of them. They are too few to index.
ALTER TABLE charges RENAME TO charges_by_number;
CREATE TABLE charges (sweep BLOB NOT NULL, number INTEGER NOT NULL, late INTEGER NOT NULL, entry BLOB NOT NULL) STRICT;
INSERT INTO charges SELECT * FROM charges_by_number;
DROP TABLE charges_by_number;
