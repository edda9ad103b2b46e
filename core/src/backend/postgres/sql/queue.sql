-- Sends, receives, hides and deletes. Whoever changes a FIFO group holds its queue's lock.

CREATE FUNCTION "jobwick".add_lanes(of_queue text, streams integer[], tenants bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "jobwick".lanes (queue, lane)
    SELECT of_queue, needed FROM (
        SELECT -1
        UNION SELECT unnest(streams)
        UNION SELECT stream + 4 FROM unnest(streams, tenants) AS page (stream, tenant)
        WHERE tenant IS NOT NULL
    ) AS all_lanes (needed)
    WHERE "jobwick".floor_of(of_queue, needed) IS NULL
    ORDER BY needed
    ON CONFLICT DO NOTHING;
END $$;

-- Whether the queue has not seen this deduplication id in the last five minutes.
CREATE FUNCTION "jobwick".is_first_send(of_queue text, dedup text, now_ms bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "jobwick".records AS seen
    VALUES (convert_to('dedup/' || of_queue, 'UTF8'), convert_to(dedup, 'UTF8'), 0, now_ms + 300000, '')
    ON CONFLICT (part, sort) DO UPDATE SET expires = excluded.expires WHERE seen.expires <= now_ms;
    RETURN FOUND;
END $$;

-- `delays` and `hashes` run through all the pages, and `ends` has each page's last place in them.
CREATE FUNCTION "jobwick".send(
    test_time bigint, of_queue text, streams integer[], tenants bigint[], fifo_groups text[],
    dedups text[], contents bytea[], ends integer[], delays bigint[], hashes integer[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint;
    start integer;
    slots record;
    is_blocked boolean;
    its_lane integer;
    its_turn bigint;
BEGIN
    PERFORM "jobwick".begin_write(true);
    IF fifo_groups[1] IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock("jobwick".lock_key('queue ' || of_queue));
    END IF;
    now_ms := "jobwick".clock(test_time);
    PERFORM "jobwick".add_lanes(of_queue, streams, tenants);
    FOR i IN 1..cardinality(streams) LOOP
        CONTINUE WHEN dedups[i] IS NOT NULL AND NOT "jobwick".is_first_send(of_queue, dedups[i], now_ms);
        is_blocked := false;
        IF fifo_groups[i] IS NOT NULL THEN
            PERFORM FROM "jobwick".pages
            WHERE queue = of_queue AND fifo_group BETWEEN fifo_groups[i] AND fifo_groups[i]
            ORDER BY fifo_group DESC, id + 0 DESC LIMIT 1;
            is_blocked := FOUND;
        END IF;
        start := coalesce(ends[i - 1], 0) + 1;
        SELECT array_agg(now_ms + delay) AS visible, count(*)::integer AS remaining,
            now_ms + min(delay) AS since, now_ms + min(delay) FILTER (WHERE delay > 0) AS wakes
        INTO slots FROM unnest(delays[start:ends[i]]) AS delay;
        its_lane := NULL;
        its_turn := NULL;
        IF slots.since <= now_ms AND NOT is_blocked THEN
            SELECT * INTO its_lane, its_turn FROM "jobwick".deal(of_queue, streams[i], tenants[i]);
        END IF;
        INSERT INTO "jobwick".pages (
            sent, queue, stream, tenant, fifo_group, blocked, lane, turn, wakes, remaining, since,
            receives, visible, id_hashes, only_id, bodies
        ) VALUES (
            now_ms, of_queue, streams[i], tenants[i], fifo_groups[i], is_blocked, its_lane, its_turn,
            slots.wakes, slots.remaining, slots.since, array_fill(0, ARRAY[slots.remaining]),
            slots.visible, hashes[start:ends[i]], CASE WHEN start = ends[i] THEN hashes[start] END,
            contents[i]
        );
    END LOOP;
    PERFORM "jobwick".hint(of_queue);
END $$;

-- Some of a page's messages. The last three arrays go together.
CREATE TYPE "jobwick".messages AS (
    id bigint, queue text, sent bigint, fifo_group text, blocked boolean, bodies bytea,
    slots integer[], receives integer[], visible bigint[], lane integer
);

-- Hides the first `most` ready messages of a lane, and stops early past `most_bytes`.
CREATE FUNCTION "jobwick".take_from_lane(
    of_queue text, of_lane integer, most integer, most_bytes bigint, now_ms bigint, until_ms bigint
) RETURNS SETOF "jobwick".messages LANGUAGE plpgsql AS $$
DECLARE
    start bigint := "jobwick".floor_of(of_queue, of_lane);
    -- A FOR loop would read ahead, and lock pages that other workers could take.
    line NO SCROLL CURSOR FOR
        SELECT id, queue, sent, fifo_group, blocked, bodies, '{}'::integer[], receives, visible, lane
        FROM "jobwick".pages WHERE queue = of_queue AND lane = of_lane AND turn >= start
        ORDER BY turn FOR UPDATE SKIP LOCKED;
    page "jobwick".messages;
    all_receives integer[];
    all_visible bigint[];
    taken integer[];
    counts integer[];
BEGIN
    OPEN line;
    WHILE most > 0 AND most_bytes >= 0 LOOP
        FETCH line INTO page;
        EXIT WHEN NOT FOUND;
        all_receives := page.receives;
        all_visible := page.visible;
        taken := '{}';
        counts := '{}';
        FOR slot IN 1..cardinality(all_visible) LOOP
            IF all_visible[slot] <= now_ms THEN
                all_visible[slot] := until_ms;
                all_receives[slot] := all_receives[slot] + 1;
                taken := taken || slot;
                counts := counts || all_receives[slot];
                EXIT WHEN cardinality(taken) = most;
            END IF;
        END LOOP;
        -- It has become ready since this call read the clock, and keeps its turn for the next one.
        EXIT WHEN cardinality(taken) = 0 AND now_ms + 1000 > ANY(all_visible);
        PERFORM "jobwick".save_page(page.id, all_receives, all_visible, now_ms);
        most := most - cardinality(taken);
        most_bytes := most_bytes - octet_length(page.bodies);
        page.slots := taken;
        page.receives := counts;
        page.visible := array_fill(until_ms, ARRAY[cardinality(taken)]);
        RETURN NEXT page;
    END LOOP;
    CLOSE line;
END $$;

-- Shares a receive out among the lanes, starting after `last_lane`. What a short lane leaves of its
-- share goes to the others in the next pass. If a crash undoes it, its messages merely come again.
CREATE FUNCTION "jobwick".receive(
    test_time bigint, of_queue text, most integer, most_bytes bigint, hide_for bigint,
    last_lane integer
) RETURNS SETOF "jobwick".messages LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
    start bigint := "jobwick".floor_of(of_queue, -1);
    woken record;
    owed integer[];
    still_owed integer[];
    this_lane integer;
    share integer;
    wanted integer;
    page "jobwick".messages;
BEGIN
    PERFORM "jobwick".begin_write(false);
    FOR woken IN
        SELECT id, receives, visible FROM "jobwick".pages
        WHERE queue = of_queue AND wakes BETWEEN start AND now_ms
        ORDER BY wakes LIMIT 1000 FOR UPDATE SKIP LOCKED
    LOOP
        PERFORM "jobwick".save_page(woken.id, woken.receives, woken.visible, now_ms);
    END LOOP;
    owed := ARRAY(
        SELECT lane FROM "jobwick".lanes
        WHERE queue = of_queue AND lane >= 0
            AND "jobwick".first_in(queue, lane, floor, NULL) IS NOT NULL
        ORDER BY lane <= last_lane, lane
    );
    WHILE cardinality(owed) > 0 AND most > 0 AND most_bytes >= 0 LOOP
        share := (most + cardinality(owed) - 1) / cardinality(owed);
        still_owed := '{}';
        FOREACH this_lane IN ARRAY owed LOOP
            wanted := least(share, most);
            EXIT WHEN wanted = 0 OR most_bytes < 0;
            FOR page IN SELECT * FROM "jobwick".take_from_lane(
                of_queue, this_lane, wanted, most_bytes, now_ms, now_ms + hide_for
            ) LOOP
                wanted := wanted - cardinality(page.slots);
                most := most - cardinality(page.slots);
                most_bytes := most_bytes - octet_length(page.bodies);
                RETURN NEXT page;
            END LOOP;
            IF wanted = 0 THEN
                still_owed := still_owed || this_lane;
            END IF;
        END LOOP;
        owed := still_owed;
    END LOOP;
END $$;

-- `step` is 'delete', 'hide' or 'receive'. The messages come sorted by page, and `ends` has each
-- page's last place among them. Returns the places of those that are not as the caller last saw them.
CREATE FUNCTION "jobwick".change(
    test_time bigint, step text, page_ids bigint[], sents bigint[], ends integer[],
    slots integer[], known_receives integer[], waits bigint[]
) RETURNS SETOF integer LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint;
    deletes boolean := step = 'delete';
    more_receives integer := (step = 'receive')::integer;
    all_receives integer[];
    all_visible bigint[];
    slot integer;
BEGIN
    PERFORM "jobwick".begin_write(step <> 'receive');
    PERFORM pg_advisory_xact_lock("jobwick".lock_key('queue ' || queue)) FROM (
        SELECT DISTINCT (
            SELECT CASE WHEN fifo_group IS NOT NULL THEN queue END FROM "jobwick".pages WHERE id = page_id
        ) AS queue FROM unnest(page_ids) AS page_id ORDER BY 1
    ) AS fifo_queues WHERE queue IS NOT NULL;
    now_ms := "jobwick".clock(test_time);
    FOR i IN 1..cardinality(page_ids) LOOP
        SELECT receives, visible INTO all_receives, all_visible FROM "jobwick".pages
        WHERE id = page_ids[i] AND sent = sents[i] FOR UPDATE;
        FOR place IN coalesce(ends[i - 1], 0) + 1..ends[i] LOOP
            slot := slots[place];
            IF all_visible[slot] IS NULL OR all_receives[slot] <> known_receives[place] THEN
                RETURN NEXT place;
            ELSIF deletes THEN
                all_visible[slot] := NULL;
            ELSE
                all_visible[slot] := now_ms + waits[place];
                all_receives[slot] := all_receives[slot] + more_receives;
            END IF;
        END LOOP;
        IF array_remove(all_visible, NULL) = '{}' THEN
            PERFORM "jobwick".remove_page(page_ids[i], now_ms);
        ELSIF all_visible IS NOT NULL THEN
            PERFORM "jobwick".save_page(page_ids[i], all_receives, all_visible, now_ms);
        END IF;
    END LOOP;
END $$;
