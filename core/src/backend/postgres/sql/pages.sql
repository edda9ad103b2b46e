-- Keeps each page in its place: in a lane, waiting for a time, or behind another in its FIFO group.
--
-- `BETWEEN x AND x` keeps a column in the sort order, so that only the intended index suits.

CREATE FUNCTION "jobwick".floor_of(of_queue text, of_lane integer) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT floor FROM "jobwick".lanes WHERE queue = of_queue AND lane = of_lane);
END $$;

-- The first turn in a lane from `start` on. In the lane -1, the first time that a page wakes.
CREATE FUNCTION "jobwick".first_in(of_queue text, of_lane integer, start bigint, stop bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF of_lane = -1 THEN
        RETURN (SELECT wakes FROM "jobwick".pages
                WHERE queue = of_queue AND wakes BETWEEN start AND stop ORDER BY wakes LIMIT 1);
    END IF;
    RETURN (SELECT turn FROM "jobwick".pages
            WHERE queue = of_queue AND lane = of_lane AND turn >= start ORDER BY turn LIMIT 1);
END $$;

CREATE FUNCTION "jobwick".last_turn(of_queue text, of_lane integer, of_tenant bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    start bigint := "jobwick".floor_of(of_queue, of_lane);
BEGIN
    RETURN (SELECT turn FROM "jobwick".pages
            WHERE queue = of_queue AND lane = of_lane AND turn >= start
                AND tenant BETWEEN of_tenant AND of_tenant
            ORDER BY tenant DESC, turn DESC LIMIT 1);
END $$;

-- A turn is the time, so that it lies above the floor. Where a job type has tenants, it is a round
-- in which each tenant has one message. A tenant's first message goes to a lane beside the rounds,
-- and so waits for no backlog.
CREATE FUNCTION "jobwick".deal(
    of_queue text, of_stream integer, of_tenant bigint, OUT new_lane integer, OUT new_turn bigint
) LANGUAGE plpgsql AS $$
DECLARE
    latest bigint;
    serving bigint;
BEGIN
    new_lane := of_stream;
    new_turn := "jobwick".microseconds();
    IF of_tenant IS NULL THEN
        RETURN;
    END IF;
    latest := "jobwick".last_turn(of_queue, of_stream, of_tenant);
    IF latest IS NULL AND "jobwick".last_turn(of_queue, of_stream + 4, of_tenant) IS NULL THEN
        new_lane := of_stream + 4;
        RETURN;
    END IF;
    serving := "jobwick".first_in(of_queue, of_stream, "jobwick".floor_of(of_queue, of_stream), NULL);
    new_turn := greatest(coalesce(serving, new_turn), latest) + 1;
END $$;

-- Saves the slots of a page that the caller has locked and that still has a message, and puts the page
-- where they call for.
CREATE FUNCTION "jobwick".save_page(
    page_id bigint, new_receives integer[], new_visible bigint[], now_ms bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    page record;
    slots record;
BEGIN
    SELECT count(at) AS remaining, min(at) AS since, min(at) FILTER (WHERE at > now_ms) AS wakes
    INTO slots FROM unnest(new_visible) AS at;
    SELECT queue, stream, tenant, blocked, lane, turn INTO page
    FROM "jobwick".pages WHERE id = page_id;
    IF page.blocked OR slots.since > now_ms THEN
        page.lane := NULL;
        page.turn := NULL;
    ELSIF page.turn IS NULL THEN
        SELECT * INTO page.lane, page.turn FROM "jobwick".deal(page.queue, page.stream, page.tenant);
    END IF;
    UPDATE "jobwick".pages
    SET receives = new_receives, visible = new_visible, remaining = slots.remaining,
        since = slots.since, lane = page.lane, turn = page.turn,
        wakes = CASE WHEN NOT blocked THEN slots.wakes END
    WHERE id = page_id;
END $$;

CREATE FUNCTION "jobwick".remove_page(page_id bigint, now_ms bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    gone record;
    behind record;
BEGIN
    DELETE FROM "jobwick".pages WHERE id = page_id RETURNING queue, fifo_group, blocked INTO gone;
    IF gone.fifo_group IS NULL OR gone.blocked THEN
        RETURN;
    END IF;
    SELECT id, receives, visible INTO behind FROM "jobwick".pages
    WHERE queue = gone.queue AND id + 0 > page_id
        AND fifo_group BETWEEN gone.fifo_group AND gone.fifo_group
    ORDER BY fifo_group, id + 0 LIMIT 1;
    IF FOUND THEN
        UPDATE "jobwick".pages SET blocked = false WHERE id = behind.id;
        PERFORM "jobwick".save_page(behind.id, behind.receives, behind.visible, now_ms);
    END IF;
END $$;
