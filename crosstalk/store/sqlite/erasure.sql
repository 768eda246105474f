-- Deleted rows may have copies in the file while `requested` exceeds `completed`. The triggers make the request part of
-- the deleting transaction, so that it survives a crash.

CREATE TABLE IF NOT EXISTS erasure (
    id INTEGER PRIMARY KEY, requested INTEGER NOT NULL, completed INTEGER NOT NULL, pass_count INTEGER NOT NULL
);
INSERT OR IGNORE INTO erasure VALUES (1, 0, 0, 0);

CREATE TRIGGER IF NOT EXISTS sessions_erasure AFTER DELETE ON sessions
BEGIN UPDATE erasure SET requested = requested + 1; END;
CREATE TRIGGER IF NOT EXISTS orders_erasure AFTER DELETE ON orders
BEGIN UPDATE erasure SET requested = requested + 1; END;
CREATE TRIGGER IF NOT EXISTS documents_erasure AFTER DELETE ON documents
BEGIN UPDATE erasure SET requested = requested + 1; END;
-- Replacing a document deletes its old text, but REPLACE fires no delete trigger.
CREATE TRIGGER IF NOT EXISTS documents_replacement_erasure BEFORE INSERT ON documents
WHEN EXISTS (SELECT 1 FROM documents WHERE name = NEW.name AND text != NEW.text)
BEGIN UPDATE erasure SET requested = requested + 1; END;
