-- Upkeep, which each worker calls about once a second, and less often where it is slow.

-- Raises a floor only once dead rows slow a scan down, since each change leaves a dead row too. It
-- stays a second behind, for sends that are about to commit.
CREATE FUNCTION "jobwick".raise_lane_floors(now_ms bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    this record;
    began bigint;
    earliest bigint;
BEGIN
    FOR this IN SELECT queue, lane, floor FROM "jobwick".lanes LOOP
        began := "jobwick".microseconds();
        earliest := least(
            "jobwick".first_in(this.queue, this.lane, this.floor, now_ms),
            CASE WHEN this.lane = -1 THEN now_ms - 1000 ELSE began - 1000000 END
        );
        IF "jobwick".microseconds() - began > 200 AND earliest > this.floor THEN
            UPDATE "jobwick".lanes SET floor = earliest WHERE queue = this.queue AND lane = this.lane;
        END IF;
    END LOOP;
END $$;

-- Finds what the floors hide. In a lane, that is a send that took over a second to commit, or that
-- came after the clock was put back. In the inbox, only a restore to another server leaves any.
CREATE FUNCTION "jobwick".look_below_floors() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    this record;
    earliest bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock("jobwick".lock_key('look below')) THEN
        RETURN;
    END IF;
    PERFORM "jobwick".begin_write(false);
    IF (SELECT (SELECT id FROM "jobwick".inbox ORDER BY id LIMIT 1) < coalesce("jobwick".inbox_start(), 1e18)) THEN
        PERFORM pg_advisory_xact_lock("jobwick".lock_key('inbox'));
        PERFORM "jobwick".set_inbox_floor(true);
    END IF;
    FOR this IN SELECT queue, lane, floor FROM "jobwick".lanes WHERE floor > 0 LOOP
        earliest := "jobwick".first_in(this.queue, this.lane, 0, this.floor);
        IF earliest < this.floor THEN
            PERFORM pg_advisory_xact_lock("jobwick".lock_key('tidy'));
            UPDATE "jobwick".lanes SET floor = earliest WHERE queue = this.queue AND lane = this.lane;
        END IF;
    END LOOP;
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
    PERFORM "jobwick".raise_lane_floors(now_ms);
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
        'pages_with', 'look', 'read_records', 'scan_records', 'take_inbox',
        'clear_inbox', 'newest_in_inbox', 'count_inbox', 'tidy', 'look_below_floors'
    ] LOOP
        EXECUTE format(
            'ALTER FUNCTION "jobwick".%I SET enable_seqscan = off SET enable_bitmapscan = off'
            ' SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan'
            ' SET enable_incremental_sort = off SET search_path = pg_catalog, pg_temp', name
        );
    END LOOP;
END $$;
