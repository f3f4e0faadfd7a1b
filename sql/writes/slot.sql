-- Statistics lag behind writes, and a plan made for a small table must serve it when it is large. So the functions that
-- look keys up turn sequential scans off.

-- Whether this transaction may have dealt with `key` already.
CREATE OR REPLACE FUNCTION ix.touched_x(key {{ key }}) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, key))
        OR EXISTS (SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, key) AND age(c.xmin) <= 0);
END
$$;

-- Whether a row that a restore loads is to be left alone, because its code comes with the restore. Our tables may
-- arrive in any order.
CREATE OR REPLACE FUNCTION ix.restored_x(key {{ key }}, value {{ value_type }}, g ix.generations) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- The codes' COPY would fail on one of ours. If they never come, fault() notices.
    RETURN NOT EXISTS (SELECT FROM ix.codes_x) OR EXISTS (
        SELECT FROM ix.codes_x AS c
        WHERE ix.same_key(c.id, key) AND coalesce(c.digest = ix.digest_of(value), NOT (ix.contents(g)).model));
END
$$;

-- Whoever locks a key's oldest entry may write its code. Python's sync keeps to the same rule.
CREATE OR REPLACE FUNCTION ix.unqueue_x(key {{ key }}) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM ix.pending_x AS p WHERE ix.same_key(p.id, key) ORDER BY p.entry LIMIT 1 FOR UPDATE;
    DELETE FROM ix.pending_x AS p WHERE ix.same_key(p.id, key);
END
$$;

CREATE OR REPLACE FUNCTION ix.queue_x(key {{ key }}) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ix.pending_x (id) VALUES (key);
    RETURN true;
END
$$;

{% set written = places.columns | list + index.copy_columns | list %}
CREATE OR REPLACE FUNCTION ix.store_x(change ix.change) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    placeholder tid;
BEGIN
    IF NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, change.id)) THEN
        NULL;
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM ix.unqueue_x(change.id);
    ELSE
        BEGIN
            PERFORM ix.unqueue_x(change.id);
        EXCEPTION WHEN serialization_failure THEN
            RETURN ix.queue_x(change.id);
        END;
    END IF;
    IF change.code IS NOT NULL THEN
        INSERT INTO ix.codes_x (id, code, {{ written | join(", ") }})
        VALUES (change.id, change.code{% for column in places.columns %}, {{ "(change.place)." ~ column if places.for_vectors else "change.place[%d]" % loop.index }}{% endfor %}{{ ", (change.copies).*" if index.copies }})
        ON CONFLICT ON CONSTRAINT codes_x_pkey DO UPDATE
        SET id = excluded.id, code = excluded.code{% for column in written %}, {{ column }} = excluded.{{ column }}{% endfor %};
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM ix.codes_x AS c WHERE ix.same_key(c.id, change.id);
    ELSE
        -- A plain DELETE would miss a code that a repair wrote after this snapshot began. And it would count as a read,
        -- so that under SERIALIZABLE inserts of other keys would fail.
        INSERT INTO ix.codes_x (id, code) VALUES (change.id, B'')
        ON CONFLICT ON CONSTRAINT codes_x_pkey DO NOTHING RETURNING ctid INTO placeholder;
        IF FOUND THEN
            DELETE FROM ix.codes_x AS c WHERE c.ctid = placeholder;
        ELSE
            DELETE FROM ix.codes_x AS c WHERE ix.same_key(c.id, change.id);
        END IF;
    END IF;
    RETURN true;
END
$$;
{% if index.copies %}

-- Renews the copies beside a code. If the key is queued, a worker may have read the row already, so it is queued again.
CREATE OR REPLACE FUNCTION ix.recopy_x(change ix.change) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    written record;
BEGIN
    IF NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, change.id)) THEN
        -- A plain UPDATE would have the faults that store_x names for a plain DELETE.
        INSERT INTO ix.codes_x (id, code) VALUES (change.id, B'')
        ON CONFLICT ON CONSTRAINT codes_x_pkey DO UPDATE SET ({{ index.copy_columns | join(", ") }}) = ROW((change.copies).*)
        RETURNING ctid, code INTO written;
        IF written.code <> B'' THEN
            RETURN true;
        END IF;
        DELETE FROM ix.codes_x AS c WHERE c.ctid = written.ctid;
    END IF;
    RETURN ix.queue_x(change.id);
END
$$;
{% endif %}
