{# The end of a function that asks the shards. It declares context, detail and hint. #}
EXCEPTION WHEN query_canceled OR OTHERS THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT, detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ix.blame_shard(SQLSTATE, SQLERRM, context, detail, hint);
    RAISE;
