-- Upkeep, which each worker calls about once a second.

-- Raises a floor only once dead rows slow a scan down, since each change leaves a dead row too. It
-- stays a second behind, for sends that are about to commit, and drops again for one that took longer.
CREATE FUNCTION "jobwick".move_lane_floors(now_ms bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    this record;
    began bigint;
    is_slow boolean;
    earliest bigint;
BEGIN
    FOR this IN SELECT queue, lane, floor FROM "jobwick".lanes LOOP
        began := "jobwick".microseconds();
        PERFORM "jobwick".first_in(this.queue, this.lane, this.floor, now_ms);
        is_slow := "jobwick".microseconds() - began > 200;
        earliest := least(
            "jobwick".first_in(this.queue, this.lane, 0, now_ms),
            CASE WHEN this.lane = -1 THEN now_ms - 1000 ELSE began - 1000000 END
        );
        IF is_slow OR earliest < this.floor THEN
            UPDATE "jobwick".lanes SET floor = earliest WHERE queue = this.queue AND lane = this.lane;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION "jobwick".move_inbox_floor() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    began bigint := "jobwick".microseconds();
    start bigint := "jobwick".inbox_start();
    is_slow boolean := "jobwick".microseconds() - began > 200;
    next_id bigint;
    own_id bigint;
BEGIN
    -- Only a dump that is restored to another server leaves rows that the floor hides.
    IF NOT is_slow AND NOT EXISTS (
        SELECT FROM (SELECT id FROM "jobwick".inbox ORDER BY id LIMIT 1) AS earliest
        WHERE (earliest.id >= start) IS NOT true AND earliest.id < (SELECT floor FROM "jobwick".inbox_floor)
    ) THEN
        RETURN;
    END IF;
    -- In this order: a transaction that has drawn a lower id then has a lower transaction id too.
    SELECT last_value INTO next_id FROM "jobwick".inbox_id_seq;
    own_id := txid_current();
    UPDATE "jobwick".inbox_floor SET
        floor = least(next_id, (SELECT id FROM "jobwick".inbox ORDER BY id LIMIT 1)),
        open_transactions = ARRAY(
            SELECT txid_snapshot_xip(txid_current_snapshot())
            UNION ALL SELECT generate_series(txid_snapshot_xmax(txid_current_snapshot()), own_id - 1)
        )
    WHERE floor IS NOT NULL;
END $$;

-- Says whether more records have expired than it has freed.
CREATE FUNCTION "jobwick".tidy(test_time bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
    freed integer;
BEGIN
    IF NOT pg_try_advisory_xact_lock("jobwick".lock_key('tidy')) THEN
        RETURN false;
    END IF;
    PERFORM "jobwick".begin_write(false);
    -- First, while this transaction has no id yet.
    PERFORM "jobwick".move_inbox_floor();
    PERFORM "jobwick".move_lane_floors(now_ms);
    DELETE FROM "jobwick".records WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM "jobwick".records WHERE expires <= now_ms
        ORDER BY expires LIMIT 1000 FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS freed = ROW_COUNT;
    RETURN freed = 1000;
END $$;

-- These tables are empty one minute and huge the next, so a plan that follows their statistics is
-- soon wrong. The functions that workers call always read by index, with a plan that is made once.
-- They also pass over any function of the application's that has a built-in one's name.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'send', 'receive', 'change', 'count_messages', 'queues_in_use', 'read_pages', 'pages_up_to',
        'pages_with', 'look', 'read_records', 'scan_records', 'write_records', 'take_inbox',
        'clear_inbox', 'newest_in_inbox', 'count_inbox', 'tidy'
    ] LOOP
        EXECUTE format(
            'ALTER FUNCTION "jobwick".%I SET enable_seqscan = off SET enable_bitmapscan = off'
            ' SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan'
            ' SET search_path = pg_catalog, pg_temp', name
        );
    END LOOP;
END $$;
