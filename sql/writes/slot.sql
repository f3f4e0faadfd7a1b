-- Whether this transaction may have dealt with `key` already.
CREATE OR REPLACE FUNCTION ix.touched_x(key {{ key }}) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, key))
        OR EXISTS (SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, key) AND age(c.xmin) <= 0);
END
$$;

-- Whether a restore has brought the code of a row, before the row itself. NULL if it has brought no code at all.
CREATE OR REPLACE FUNCTION ix.restored_x(key {{ key }}, value {{ value_type }}) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN EXISTS (SELECT FROM ix.codes_x) THEN EXISTS (
        SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, key) AND c.digest = ix.digest_of(value)) END;
END
$$;

CREATE OR REPLACE FUNCTION ix.apply_x(change ix.change) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    placeholder tid;
BEGIN
    IF NOT change.queued THEN
        IF EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, change.id)) THEN
            BEGIN
                -- Whoever locks a key's oldest entry may write its code. Python's sync keeps to the same rule.
                PERFORM FROM ix.pending_x AS p WHERE ix.same_key(p.id, change.id) ORDER BY p.entry LIMIT 1 FOR UPDATE;
                DELETE FROM ix.pending_x AS p WHERE ix.same_key(p.id, change.id);
            EXCEPTION WHEN serialization_failure THEN
                change.queued := true;
            END;
        END IF;
    END IF;
    IF change.queued THEN
        INSERT INTO ix.pending_x (id) VALUES (change.id);
    ELSIF change.code IS NOT NULL THEN
        INSERT INTO ix.codes_x (id, code, {{ places.columns | join(", ") }})
        VALUES (change.id, change.code{% for _ in places.columns %}, change.place[{{ loop.index }}]{% endfor %})
        ON CONFLICT ON CONSTRAINT codes_x_pkey DO UPDATE
        SET id = excluded.id, code = excluded.code{% for column in places.columns %}, {{ column }} = excluded.{{ column }}{% endfor %};
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM ix.codes_x AS c WHERE ix.same_key(c.id, change.id);
    ELSE
        -- A plain DELETE would miss a code that a repair wrote after this snapshot began. And it would count as a read,
        -- so that under SERIALIZABLE writers of other keys would fail.
        INSERT INTO ix.codes_x (id, code) VALUES (change.id, B'')
        ON CONFLICT ON CONSTRAINT codes_x_pkey DO UPDATE SET code = excluded.code RETURNING ctid INTO placeholder;
        DELETE FROM ix.codes_x AS c WHERE c.ctid = placeholder;
    END IF;
END
$$;
