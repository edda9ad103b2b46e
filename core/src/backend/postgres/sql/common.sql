-- What the other functions share. Their parameter `test_time` is NULL except in Jobwick's tests.

CREATE FUNCTION "jobwick".microseconds() RETURNS bigint LANGUAGE sql AS $$
    SELECT (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) * 1000000)::bigint
$$;

CREATE FUNCTION "jobwick".clock(test_time bigint) RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(test_time, "jobwick".microseconds() / 1000)
$$;

-- The key of an advisory lock that belongs to this schema.
CREATE FUNCTION "jobwick".lock_key(name text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.hashtextextended('"jobwick".' || name, 0)
$$;

-- Settings for the rest of the transaction. A write that is not synced may be undone by a crash.
CREATE FUNCTION "jobwick".begin_write(synced boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT synced THEN
        SET LOCAL synchronous_commit = off;
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    -- A worker that is cut off in mid-call must not keep its locks.
    SET LOCAL tcp_user_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SET LOCAL tcp_keepalives_idle = '5s';
    SET LOCAL lock_timeout = '12s';
END $$;

-- Wakes the workers, who would otherwise find the news at their next poll. Transactions that
-- notify commit one at a time, so this notifies only if no other one does, or has just done so.
CREATE FUNCTION "jobwick".hint(of_queue text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(NULL);
BEGIN
    IF abs(now_ms - (SELECT last_value FROM "jobwick".last_hint)) < 2 THEN
        RETURN;
    END IF;
    IF pg_try_advisory_xact_lock("jobwick".lock_key('hint')) THEN
        PERFORM setval('"jobwick".last_hint', now_ms);
        PERFORM pg_notify('"jobwick"', of_queue);
    END IF;
END $$;
