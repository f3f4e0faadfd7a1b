-- Everything of ours in the index's schema, where a user may keep other things: its kind, its name, its privileges,
-- and whether a searcher needs it. In the lists, * stands for a slot and # for the number of a shard or a copy.
SELECT found.kind, found.name, found.acl, ours.for_search
FROM (
    SELECT 'FUNCTION', p.oid::regprocedure::text, p.proacl, p.proname, p.pronamespace FROM pg_catalog.pg_proc AS p
    UNION ALL
    SELECT CASE c.relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'SEQUENCE' END,
        c.oid::regclass::text, c.relacl, c.relname, c.relnamespace
    FROM pg_catalog.pg_class AS c WHERE c.relkind IN ('r', 'v', 'f', 'S')
    UNION ALL
    SELECT 'TYPE', t.oid::regtype::text, t.typacl, t.typname, t.typnamespace
    FROM pg_catalog.pg_type AS t LEFT JOIN pg_catalog.pg_class AS c ON c.oid = t.typrelid
    WHERE t.typtype = 'd' OR c.relkind = 'c'
) AS found (kind, name, acl, base, home)
JOIN (VALUES
    ('FUNCTION', true, '{
        definition, source_table, key_of, value_of, source, same_row, same_key, among, key_fits, columns_of,
        width_of, is_usable, bits_of, usual_width, as_reals, reals_of, numbers_in, checked_code, number_code, text_code,
        files, key_index, expression, is_followed, was_sound, contents, lacks_codes_*, fault, current_generation, require_codes,
        dimensions, signs, unit_length, within_unit_length, first_values, joined, plus, minus, times, dot,
        has_unseen_rows, planned_oid, may_show_cells_*, hides_cells,
        clipped_exp, sigmoid, signed_sqrt, for_each_bit, guided, thresholds, weighed_code,
        parsed_reals, planned_*, fits_plan_*, planned_layer_*, run_layers_*,
        fetched, activated, encode_*, encoded, hamming, score, widening,
        ranked, cell_of, distance_of, lost_cells, cells_to_hold, tier_of, is_blended_*, may_know_centres_*, cells_within_*,
        closest_in_cells_*, route_*, weigh_near_*, weigh_plainly_*, flips, part_value, part_values, part_flips, flips_of, parities, scan_codes_*,
        closest_by_parts_*, closest_*, weigh_all_*, weigh_ids_*, find_*, stored_query_*, live_codes_*,
        length_of, stretch, negative_half_dot, turned_width, frame_*, planned_frame_*, may_estimate, estimates, needs_more, estimate_near_*,
        scanned_codes, current_codes, summed_distance, wide_distance, is_ordinary, true_distance,
        reranked, whole_distance, scan, candidate_count, first_hits, page,
        before_cursor, refuse_cursor, other_hits, any_is_new, spread_late, start_of_page, resumed_page, cursor_stands,
        answer, exact_answer, search_uncoded,
        listed_ids, is_plain_request, is_plain, base_type, filter_value, filter_operand, filter_cast, filter_list, filter_condition,
        given_type, is_usual, filtered_rows, is_indexed, filter_statements,
        keys_of, comparison, filter_pattern, filter_column, filter_columns, flattened, array_condition, column_conditions,
        field_path, field_value, like_expression, columns_in_index_expressions, json_test, field_condition, expected_rows,
        filter_key, with_implied_scope, copied_part, require_table, all_codes,
        chosen_keys, codes_of, codes_to_pair, linked_groups, duplicates_1, duplicate_groups_1,
        copied_columns, may_read_copy, first_long_*, copied_name, narrowing_fields, narrowing_of, read_narrowed_*,
        is_small_scope_*, narrowed_*,
        scope_name, scopes_of, names_scope, in_scope_of, scoped_codes_to_pair, has_one_scope, require_one_scope,
        duplicate_masks, near_sets, duplicates, duplicate_groups,
        reach_shards, blame_shard, require_shards, on_shards, key_condition, key_batches, row_condition,
        distance_in, distance_expression, best_statement, best_of_shards, nearest_on_shards_*, weighed_on_shards_*,
        cell_condition, nearby_cells_*, read_shards, gathered, layout_views, within_view, scanning_radius_*,
        within_condition_*, nearby_condition_*, routed_cells_*, estimate_condition_*,
        served_*, rows_are_sure_*, has_pending_*, shared_codes_*, shared_query_*,
        planned_labels, readable_labels, given_labels, voters_among, nearest_hits, nearest_voters, reranked_voters, voters,
        evidence, predict_code, predict, top_logit_*, strangeness, novelty_code, novelty,
        wrong_dimensions, spaces_named, space_for, tuned_for, mapped, encoded_in_space, search_space_code,
        knn, within, neighbors, search_code, search, search_many, encode}'::text[]),
    ('FUNCTION', false, '{
        on_write, own_writes, changes, encoded_row, latest_value, digest_of, apply, truncated, is_mirror,
        on_truncate, is_own_trigger, follow, attempt, ddl_count, may_be_refused, additions,
        row_at, unqueue_*, touched_*, restored_*, queue_*, store_*, place_*, cell_and_ring_*,
        copied_#, fitted, copies_of, copied_rows, own_copies, latest_copies, change_with_copies, recopy_*,
        place_vector_*, sum_of_differences, scaled, half_bytes,
        touched, reread_row, change_for, apply_all, attempt_all, only_generation, queue_keys}'),
    ('TABLE', true, '{generations, codes_*, pending_*, units_*, centres_*, rows, spaces, space_units, space_efforts}'),
    ('TABLE', false, '{reports, lapses, filled_ranges, space_reports, space_queries}'),
    ('VIEW', true, '{intact, codes, nodes_*, copies_*, guarded_copies_*, long_copies_*, shards, shard_#_once, shard_#_by_code_*, shard_#_by_cell_*, shard_#_by_key_*}'),
    ('VIEW', false, '{obeyed_coordinator}'),
    ('FOREIGN TABLE', true, '{shard_#_rows, shard_#_once, shard_#_by_code_*, shard_#_by_cell_*, shard_#_by_key_*}'),
    ('SEQUENCE', false, '{builds}'),
    ('TYPE', true, '{key, hit, label_column, voter, layer, change, copies, narrowing, request, place, leaf, floats, halves}')
) AS ours (kind, for_search, names) ON ours.kind = found.kind
    AND regexp_replace(regexp_replace(found.base, '_[ab]$', '_*'), '(?<=^shard_|^copied_)[0-9]+', '#') = ANY (ours.names)
WHERE found.home = {{ name | quoted | literal }}::regnamespace
