-- What a write means for the copied columns. Nothing here writes.

-- The copies of the row `key` as this transaction has left it, or NULL if it is gone or the owner cannot read it.
CREATE OR REPLACE FUNCTION ix.latest_copies(key {{ key }}, stored_at tid) RETURNS ix.copies
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off{{ " SET plan_cache_mode = force_custom_plan" if index.partitioned }} AS $$
BEGIN
    -- Under SERIALIZABLE, a look-up by key can make other writers fail, and one by place cannot.
    RETURN coalesce(
        (SELECT t.copies FROM ix.own_copies() AS t WHERE t.place = stored_at{% if index.partitioned %} AND ix.same_row(t.id, key){% endif %}),
        (SELECT t.copies FROM ix.own_copies() AS t WHERE ix.same_row(t.id, key)));
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END
$$;

-- change_for, with the row's copies. `written` are those of the trigger's new row. `keeps_code` says that the write has
-- changed nothing else of ours. The change then has an empty code.
CREATE OR REPLACE FUNCTION ix.change_with_copies(
    key {{ key }}, value {{ value_type }}, place tid, is_latest boolean, g ix.generations, written ix.copies, keeps_code boolean
) RETURNS ix.change LANGUAGE plpgsql AS $$
DECLARE
    change ix.change;
BEGIN
    IF keeps_code AND g.state <> 'filling' AND ix.is_usable(value, coalesce(g.dimensions, g.n_bits)) THEN
        change := ROW(g.slot, key, false, B'', NULL, NULL);
    ELSE
        change := ix.change_for(key, value, place, is_latest, g);
    END IF;
    IF change.code IS NULL THEN
        RETURN change;
    END IF;
    change.copies := {% if not source.copies_virtual %}CASE WHEN is_latest THEN written ELSE ix.latest_copies(key, place) END{% else %}ix.latest_copies(key, place){% endif %};
    -- IS NULL would also hold for a row whose fields are all NULL.
    IF num_nulls(change.copies) = 1 THEN
        change.queued := {% if source.copies_virtual %}true{% else %}place IS NULL OR ix.touched(key, g){% endif %};
        change.copies := written;
    END IF;
    RETURN change;
END
$$;
