-- The store's writes. On a schema of an earlier format, this replaces a slower function.
-- `tidy.sql` gives the reasons for its settings.

-- Makes several commits, each whole or not at all. `ends` has each commit's last place in the other
-- arrays. A condition is 'any', 'absent' or 'is', and an operation 'put', 'add' or 'delete'.
-- Returns the places of the conditions that did not hold.
CREATE OR REPLACE FUNCTION "jobwick".write_records(
    test_time bigint, synced boolean, ends integer[], parts bytea[], sorts bytea[],
    conditions text[], expected bigint[], operations text[], contents bytea[], expiries bigint[],
    versions bigint[]
) RETURNS SETOF integer LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    now_ms bigint;
    start integer;
    holds boolean;
    old_version bigint;
    content bytea;
    added bigint[];
BEGIN
    PERFORM "jobwick".begin_write(synced);
    -- A record that is absent has no row to lock. Keys share 256 locks, which are taken in order.
    PERFORM pg_advisory_xact_lock("jobwick".lock_key('records ' || share)) FROM (
        SELECT DISTINCT get_byte(sha256(part || sort), 0) AS share
        FROM unnest(parts, sorts) AS keys (part, sort) ORDER BY 1
    ) AS shares;
    now_ms := "jobwick".clock(test_time);
    -- Most commits, such as a step's, add one new record. One statement makes all of those. If a
    -- row is in the way, even an expired one, the loop below decides.
    WITH inserted AS (
        INSERT INTO "jobwick".records
        SELECT parts[i], sorts[i], versions[i], expiries[i], contents[i]
        FROM unnest(ends) WITH ORDINALITY AS commits (i, place)
        WHERE i = coalesce(ends[place - 1], 0) + 1 AND conditions[i] = 'absent' AND operations[i] = 'put'
        ON CONFLICT DO NOTHING RETURNING version
    ) SELECT array_agg(version) INTO added FROM inserted;
    FOR this_commit IN 1..cardinality(ends) LOOP
        start := coalesce(ends[this_commit - 1], 0) + 1;
        CONTINUE WHEN versions[start] = ANY(added);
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
