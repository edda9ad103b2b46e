-- The store. An expired record is absent, in reads and in conditions.

CREATE FUNCTION "jobwick".read_records(test_time bigint, parts bytea[], sorts bytea[])
RETURNS TABLE (place integer, found_version bigint, found_value bytea) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
BEGIN
    FOR i IN 1..cardinality(parts) LOOP
        RETURN QUERY SELECT i, version, value FROM "jobwick".records
        WHERE part = parts[i] AND sort = sorts[i] AND (expires > now_ms) IS NOT false;
    END LOOP;
END $$;

CREATE FUNCTION "jobwick".scan_records(
    test_time bigint, of_part bytea, after_sort bytea, before_sort bytea, backwards boolean,
    most integer, most_bytes bigint
) RETURNS TABLE (found_sort bytea, found_version bigint, found_value bytea) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
    matching refcursor;
BEGIN
    IF backwards THEN
        OPEN matching NO SCROLL FOR SELECT sort, version, value FROM "jobwick".records
        WHERE part = of_part AND sort > after_sort AND sort < before_sort
            AND (expires > now_ms) IS NOT false
        ORDER BY sort DESC LIMIT most;
    ELSE
        OPEN matching NO SCROLL FOR SELECT sort, version, value FROM "jobwick".records
        WHERE part = of_part AND sort > after_sort AND sort < before_sort
            AND (expires > now_ms) IS NOT false
        ORDER BY sort LIMIT most;
    END IF;
    WHILE most_bytes >= 0 LOOP
        FETCH matching INTO found_sort, found_version, found_value;
        EXIT WHEN NOT FOUND;
        most_bytes := most_bytes - octet_length(found_value);
        RETURN NEXT;
    END LOOP;
    CLOSE matching;
END $$;

-- The sum of two counters, each a JSON object of whole numbers.
CREATE FUNCTION "jobwick".add_counts(old_counts bytea, more_counts bytea) RETURNS bytea
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT convert_to(coalesce(json_object_agg(key, total), '{}')::text, 'UTF8') FROM (
        SELECT key, sum(value::bigint) AS total
        FROM unnest(ARRAY[old_counts, more_counts]) AS counts,
            json_each_text(convert_from(counts, 'UTF8')::json)
        GROUP BY key
    ) AS sums);
END $$;

-- Makes several commits, each whole or not at all. `ends` has each commit's last place in the other
-- arrays. A condition is 'any', 'absent' or 'is', and an operation 'put', 'add' or 'delete'.
-- Returns the places of the conditions that did not hold.
CREATE FUNCTION "jobwick".write_records(
    test_time bigint, synced boolean, ends integer[], parts bytea[], sorts bytea[],
    conditions text[], expected bigint[], operations text[], contents bytea[], expiries bigint[],
    versions bigint[]
) RETURNS SETOF integer LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint;
    start integer;
    holds boolean;
    old_version bigint;
    content bytea;
BEGIN
    PERFORM "jobwick".begin_write(synced);
    -- A record that is absent has no row to lock. Keys share 256 locks, which are taken in order.
    PERFORM pg_advisory_xact_lock("jobwick".lock_key('records ' || share)) FROM (
        SELECT DISTINCT get_byte(sha256(part || sort), 0) AS share
        FROM unnest(parts, sorts) AS keys (part, sort) ORDER BY 1
    ) AS shares;
    now_ms := "jobwick".clock(test_time);
    FOR this_commit IN 1..cardinality(ends) LOOP
        start := coalesce(ends[this_commit - 1], 0) + 1;
        holds := true;
        FOR i IN start..ends[this_commit] LOOP
            CONTINUE WHEN conditions[i] = 'any';
            SELECT version INTO old_version FROM "jobwick".records
            WHERE part = parts[i] AND sort = sorts[i] AND (expires > now_ms) IS NOT false;
            IF old_version IS DISTINCT FROM expected[i] THEN
                holds := false;
                RETURN NEXT i;
            END IF;
        END LOOP;
        CONTINUE WHEN NOT holds;
        FOR i IN start..ends[this_commit] LOOP
            IF operations[i] = 'delete' THEN
                DELETE FROM "jobwick".records WHERE part = parts[i] AND sort = sorts[i];
                CONTINUE;
            END IF;
            content := contents[i];
            IF operations[i] = 'add' THEN
                content := "jobwick".add_counts((
                    SELECT value FROM "jobwick".records
                    WHERE part = parts[i] AND sort = sorts[i] AND (expires > now_ms) IS NOT false
                ), content);
            END IF;
            INSERT INTO "jobwick".records VALUES (parts[i], sorts[i], versions[i], expiries[i], content)
            ON CONFLICT (part, sort) DO UPDATE
            SET version = excluded.version, expires = excluded.expires, value = excluded.value;
        END LOOP;
    END LOOP;
END $$;
