-- Second copies, by which damage is told. The first write adds them to a ledger that lacks them.
-- The first release keeps them up without knowing of them, so the version stays 1.

CREATE INDEX by_sequence ON attempts (sequence);

CREATE TABLE totals_copy (output_bytes INTEGER NOT NULL) STRICT;
INSERT INTO totals_copy SELECT coalesce(sum(output_bytes), 0) FROM attempts;

CREATE TRIGGER total_copy AFTER UPDATE OF output_bytes ON attempts
WHEN new.output_bytes != old.output_bytes BEGIN
    UPDATE totals_copy SET output_bytes = output_bytes + new.output_bytes - old.output_bytes;
END;
