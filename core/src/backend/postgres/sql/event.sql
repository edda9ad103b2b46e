-- Format 2: how an application sends an event, inside its own transaction.

UPDATE "jobwick".format SET version = 2;

-- Returns the event's id. The payload is json, jsonb, or text that holds JSON.
CREATE FUNCTION "jobwick".event(
    name text, payload anycompatible DEFAULT '{}'::text, key text DEFAULT '', id text DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event_id text := coalesce(id, replace(gen_random_uuid()::text, '-', ''));
    problem text := CASE
        WHEN "jobwick".is_name(name) IS NOT true
            THEN 'an event''s name must be 1 to 64 letters, digits, "-", "_", "." or ":"'
        -- A column that is NULL must not wake the jobs that wait with no key.
        WHEN key IS NULL THEN 'the key is NULL; for none, leave it out'
        WHEN octet_length(convert_to(key, 'UTF8')) > 512 THEN 'the key may have at most 512 bytes'
        -- Any other type could have a cast of the caller's own, which would run with this function's rights.
        WHEN pg_typeof(payload) NOT IN ('json'::regtype, 'jsonb'::regtype, 'text'::regtype, 'varchar'::regtype)
            THEN 'the payload must be JSON; wrap it in to_jsonb()'
        WHEN payload IS NULL THEN 'the payload is NULL; for none, leave it out'
        ELSE 'the id ' || "jobwick".option_problem('id', to_jsonb(event_id))
    END;
    body bytea;
BEGIN
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = problem;
    END IF;
    body := convert_to('{"v":2,"event":"' || name || '","key":' || to_json(key) || ',"id":'
        || to_json(event_id) || ',"payload":' || "jobwick".checked_json(payload::text) || '}', 'UTF8');
    IF octet_length(body) > 1032192 THEN
        RAISE program_limit_exceeded USING MESSAGE = format(
            'the event is %s bytes, and the limit is 1032192; keep the data in a table and send its key',
            octet_length(body)
        );
    END IF;
    -- The transaction needs its id before the row gets one: see `inbox_floors`.
    PERFORM txid_current();
    INSERT INTO "jobwick".inbox (sent, is_first, body) VALUES ("jobwick".clock(NULL), true, body);
    RETURN event_id;
END $$;
REVOKE ALL ON FUNCTION "jobwick".event FROM PUBLIC;
