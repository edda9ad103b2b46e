-- How workers read the inbox. One sorts it at a time, so that FIFO groups keep their order.

-- The id of the first row, or NULL if there is none.
CREATE FUNCTION "jobwick".inbox_start() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT least(
        (SELECT id FROM "jobwick".inbox WHERE id >= floor ORDER BY id LIMIT 1),
        (SELECT min((
            SELECT id FROM "jobwick".inbox WHERE transaction_id BETWEEN late AND late
            ORDER BY transaction_id, id + 0 LIMIT 1
        )) FROM unnest(open_transactions) AS late)
    ) FROM "jobwick".inbox_floors ORDER BY id DESC LIMIT 1);
END $$;

-- The caller holds the inbox's lock, and its transaction has no id yet. With `from_scratch`, the
-- floor that there is is not trusted.
CREATE FUNCTION "jobwick".set_inbox_floor(from_scratch boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    next_id bigint;
    own_id bigint;
    old_floor bigint := (SELECT id FROM "jobwick".inbox_floors ORDER BY id DESC LIMIT 1);
BEGIN
    -- In this order: a transaction that has drawn a lower id then has a lower transaction id too.
    SELECT last_value INTO next_id FROM "jobwick".inbox_id_seq;
    own_id := txid_current();
    INSERT INTO "jobwick".inbox_floors (floor, open_transactions) VALUES (
        CASE WHEN from_scratch THEN 0 ELSE least(next_id, "jobwick".inbox_start()) END,
        ARRAY(
            SELECT txid_snapshot_xip(txid_current_snapshot())
            UNION ALL SELECT generate_series(txid_snapshot_xmax(txid_current_snapshot()), own_id - 1)
        )
    );
    DELETE FROM "jobwick".inbox_floors WHERE id = old_floor;
END $$;

-- Gives one row of NULLs while another worker sorts.
CREATE FUNCTION "jobwick".take_inbox(
    test_time bigint, most integer, most_bytes bigint, lease bigint
) RETURNS TABLE (found_id bigint, found_sent bigint, found_body bytea) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
    start bigint;
    began bigint := "jobwick".microseconds();
    is_empty boolean := "jobwick".inbox_start() IS NULL;
    -- Dead rows have piled up above the floor.
    is_slow boolean := "jobwick".microseconds() - began > 300;
    is_taken boolean;
BEGIN
    IF is_empty AND NOT is_slow THEN
        RETURN;
    END IF;
    PERFORM "jobwick".begin_write(false);
    is_taken := NOT pg_try_advisory_xact_lock("jobwick".lock_key('inbox'));
    IF is_slow AND NOT is_taken THEN
        PERFORM "jobwick".set_inbox_floor(false);
    END IF;
    IF is_empty THEN
        RETURN;
    ELSIF is_taken OR EXISTS (SELECT FROM "jobwick".inbox WHERE taken_until > now_ms) THEN
        RETURN NEXT;
        RETURN;
    END IF;
    -- The start is found in the same statement, or a row that commits meanwhile could be overtaken.
    FOR found_id, found_sent, found_body IN
        SELECT id, sent, body FROM "jobwick".inbox WHERE id >= (SELECT "jobwick".inbox_start())
        ORDER BY id LIMIT most
    LOOP
        start := coalesce(start, found_id);
        RETURN NEXT;
        most_bytes := most_bytes - octet_length(found_body);
        EXIT WHEN most_bytes < 0;
    END LOOP;
    UPDATE "jobwick".inbox SET taken_until = now_ms + lease WHERE id = start;
END $$;

-- The jobs are sent in the same transaction, so each is sent once, and a crash that undoes it
-- merely puts them back.
-- A server that has lost its last writes may give an id to another row, which is then sent later.
CREATE FUNCTION "jobwick".clear_inbox(ids bigint[], last_sent bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    removed integer;
BEGIN
    PERFORM "jobwick".begin_write(false);
    DELETE FROM "jobwick".inbox WHERE id = ANY(ids) AND sent <= last_sent;
    GET DIAGNOSTICS removed = ROW_COUNT;
    IF removed < cardinality(ids) THEN
        RAISE serialization_failure USING MESSAGE = 'another worker has sorted these jobs';
    END IF;
END $$;

CREATE FUNCTION "jobwick".newest_in_inbox(most integer, most_bytes bigint)
RETURNS TABLE (found_id bigint, found_sent bigint, found_body bytea) LANGUAGE plpgsql AS $$
DECLARE
    start bigint := "jobwick".inbox_start();
BEGIN
    FOR found_id, found_sent, found_body IN
        SELECT id, sent, body FROM "jobwick".inbox WHERE id >= start ORDER BY id DESC LIMIT most
    LOOP
        RETURN NEXT;
        most_bytes := most_bytes - octet_length(found_body);
        EXIT WHEN most_bytes < 0;
    END LOOP;
END $$;

CREATE FUNCTION "jobwick".count_inbox() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    start bigint := "jobwick".inbox_start();
BEGIN
    RETURN (SELECT count(*) FROM "jobwick".inbox WHERE id >= start);
END $$;

-- It runs as the producer's transaction commits. A transaction that is prepared may not notify.
CREATE FUNCTION "jobwick".announce() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('max_prepared_transactions') = '0' THEN
        PERFORM "jobwick".hint('');
    END IF;
    RETURN NULL;
END $$;
REVOKE ALL ON FUNCTION "jobwick".announce FROM PUBLIC;

CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON "jobwick".inbox
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (new.is_first)
EXECUTE FUNCTION "jobwick".announce();
