-- Counts and finds messages. Nothing here writes.

CREATE FUNCTION "jobwick".count_messages(
    test_time bigint, of_queue text,
    OUT total bigint, OUT hidden bigint, OUT delayed bigint, OUT oldest bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
BEGIN
    -- One statement, so that a message that moves meanwhile is counted once.
    SELECT * INTO total, oldest, hidden, delayed FROM (
        SELECT coalesce(sum(remaining), 0), min(since) FILTER (WHERE since <= now_ms AND NOT blocked)
        FROM "jobwick".pages WHERE queue = of_queue
    ) AS everything, (
        SELECT count(*) FILTER (WHERE slot.receives > 0), count(*) FILTER (WHERE slot.receives = 0)
        FROM "jobwick".pages, unnest(pages.visible, pages.receives) AS slot (visible, receives)
        WHERE queue = of_queue AND wakes IS NOT NULL AND slot.visible > now_ms
    ) AS out_of_sight;
END $$;

CREATE FUNCTION "jobwick".queues_in_use() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT lanes.queue FROM "jobwick".lanes WHERE lane = -1 AND (
        SELECT true FROM "jobwick".pages WHERE pages.queue = lanes.queue
        ORDER BY fifo_group DESC, id + 0 DESC LIMIT 1
    );
END $$;

CREATE FUNCTION "jobwick".read_pages(page_ids bigint[]) RETURNS SETOF "jobwick".messages
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT id, queue, sent, fifo_group, blocked, bodies, remains.*, lane
    FROM "jobwick".pages, LATERAL (
        SELECT array_agg(slot.place::integer), array_agg(slot.receives), array_agg(slot.visible)
        FROM unnest(pages.receives, pages.visible) WITH ORDINALITY AS slot (receives, visible, place)
        WHERE slot.visible IS NOT NULL
    ) AS remains
    WHERE id = ANY(page_ids) ORDER BY id DESC;
END $$;

CREATE FUNCTION "jobwick".pages_up_to(last_id bigint, most integer, most_bytes bigint)
RETURNS SETOF "jobwick".messages LANGUAGE plpgsql AS $$
DECLARE
    page_ids bigint[];
    page record;
    found_any boolean := false;
BEGIN
    -- No page at all means that there are no more, so it goes on if all have been deleted meanwhile.
    WHILE NOT found_any LOOP
        page_ids := '{}';
        FOR page IN
            SELECT id, octet_length(bodies) AS size FROM "jobwick".pages
            WHERE id <= last_id ORDER BY id DESC LIMIT most
        LOOP
            page_ids := page_ids || page.id;
            most_bytes := most_bytes - page.size;
            EXIT WHEN most_bytes < 0;
        END LOOP;
        EXIT WHEN cardinality(page_ids) = 0;
        RETURN QUERY SELECT * FROM "jobwick".read_pages(page_ids);
        found_any := FOUND;
    END LOOP;
END $$;

-- An index entry for each job would cost more than the rest of its sending, so only a page with one
-- message has one. The others are searched.
CREATE FUNCTION "jobwick".pages_with(hashes integer[]) RETURNS SETOF bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT id FROM "jobwick".pages WHERE only_id = ANY(hashes);
    IF cardinality(hashes) <= 16 THEN
        RETURN QUERY SELECT id FROM "jobwick".pages WHERE only_id IS NULL AND id_hashes && hashes;
    ELSE
        -- As a constant, the list is searched by hashing.
        RETURN QUERY EXECUTE
            'SELECT id FROM (SELECT id, unnest(id_hashes) AS hash FROM "jobwick".pages'
            ' WHERE only_id IS NULL) AS slots WHERE hash = ANY($1)' USING hashes;
    END IF;
END $$;

-- The queues that have a message ready, and '' if the inbox has one.
CREATE FUNCTION "jobwick".look(
    test_time bigint, OUT ready text[], OUT wait bigint, OUT server_time bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
    this record;
    earliest bigint;
BEGIN
    server_time := "jobwick".clock(NULL);
    ready := CASE WHEN "jobwick".inbox_start() IS NULL THEN '{}' ELSE ARRAY[''] END;
    FOR this IN SELECT queue, lane, floor FROM "jobwick".lanes LOOP
        CONTINUE WHEN this.lane >= 0 AND this.queue = ANY(ready);
        earliest := "jobwick".first_in(this.queue, this.lane, this.floor, now_ms + 1000);
        IF this.lane = -1 AND earliest > now_ms THEN
            wait := least(wait, earliest - now_ms);
        ELSIF earliest IS NOT NULL THEN
            ready := ready || this.queue;
        END IF;
    END LOOP;
END $$;
