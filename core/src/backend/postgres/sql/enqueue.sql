-- How an application sends a job, inside its own transaction. No error here quotes a payload.

-- Why `value` does not suit the option `name`, or NULL if it does.
CREATE FUNCTION "jobwick".option_problem(name text, value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    string text := CASE WHEN jsonb_typeof(value) = 'string' THEN value #>> '{}' END;
    seconds numeric := CASE WHEN jsonb_typeof(value) = 'number' THEN value::numeric END;
BEGIN
    CASE
    WHEN name IN ('id', 'group', 'traceparent') THEN
        IF (string COLLATE "C" ~ '^[!-~]{1,128}$') IS NOT true THEN
            RETURN 'must be a string of 1 to 128 ASCII characters, with no spaces';
        END IF;
    WHEN name = 'unique' THEN
        IF (octet_length(string) BETWEEN 1 AND 512) IS NOT true THEN
            RETURN 'must be a string of 1 to 512 bytes';
        END IF;
    WHEN name = 'at' THEN
        IF "jobwick".time_in(string) IS NULL THEN
            RETURN 'must be a time such as "2030-01-31T09:00:00Z"';
        END IF;
    WHEN name IN ('delay', 'expire', 'unique_for') THEN
        IF (coalesce(seconds, "jobwick".seconds_in(string)) BETWEEN 0 AND 3660 * 86400) IS NOT true THEN
            RETURN 'must be a duration of up to ten years, such as "30s" or "5d", or a number of seconds';
        END IF;
    WHEN name = 'chain' THEN
        IF jsonb_typeof(value) <> 'array' THEN
            RETURN 'must be a list such as [{"job": "next"}]';
        ELSIF jsonb_array_length(value) > 1000 THEN
            RETURN 'may have at most 1000 jobs';
        ELSIF EXISTS (
            SELECT FROM jsonb_array_elements(value) AS step
            WHERE CASE WHEN jsonb_typeof(step -> 'job') = 'string'
                THEN NOT "jobwick".is_name(step ->> 'job') OR step - 'job' - 'payload' <> '{}'
                ELSE true END
        ) THEN
            RETURN 'must list objects that have a "job", and perhaps a "payload"';
        END IF;
    ELSE
        RETURN 'is unknown; the options are id, at, delay, expire, group, unique, unique_for, '
            'chain and traceparent';
    END CASE;
    RETURN NULL;
END $$;

CREATE FUNCTION "jobwick".is_name(name text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT name COLLATE "C" ~ '^[A-Za-z0-9_.:-]+$' AND pg_catalog.length(name) <= 64
$$;

-- Reads "90s", "1h 30m", "5 days" or an interval's own text. NULL if it is none of them.
CREATE FUNCTION "jobwick".seconds_in(duration text) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- A year is 365 days, as it is in the config.
    RETURN round(extract(epoch FROM duration::interval)::numeric, 3)
        - extract(year FROM duration::interval)::numeric * 21600;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

-- NULL if it is no date, or no time on one.
CREATE FUNCTION "jobwick".time_in(written text) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE WHEN written ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}' THEN written::timestamptz END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

-- PostgreSQL's own error would quote the text.
CREATE FUNCTION "jobwick".checked_json(written text) RETURNS json LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN written::json;
EXCEPTION WHEN invalid_text_representation THEN
    RAISE invalid_text_representation
    USING MESSAGE = 'the payload is not valid JSON; to send plain text, wrap it in to_jsonb()';
END $$;

-- The options as an envelope has them.
CREATE FUNCTION "jobwick".checked_options(options jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    name text;
    value jsonb;
    problem text;
    due timestamptz;
BEGIN
    IF jsonb_typeof(options) <> 'object' THEN
        RAISE invalid_parameter_value
        USING MESSAGE = 'the options must be a JSON object, such as {"delay": "5d"}';
    END IF;
    FOR name, value IN SELECT * FROM jsonb_each(options) LOOP
        IF value = 'null' THEN
            options := options - name;
            CONTINUE;
        END IF;
        -- A trigger has these at hand as numbers.
        IF name IN ('id', 'group', 'unique') AND jsonb_typeof(value) = 'number' THEN
            value := to_jsonb(value::text);
        END IF;
        problem := "jobwick".option_problem(name, value);
        IF problem IS NOT NULL THEN
            RAISE invalid_parameter_value
            USING MESSAGE = format('the option "%s" %s', left(name, 64), problem);
        END IF;
        IF name = 'at' THEN
            due := greatest((value #>> '{}')::timestamptz, 'epoch');
            IF due > now() + interval '3660 days' THEN
                RAISE invalid_parameter_value USING MESSAGE = 'the option "at" is over ten years away';
            END IF;
            value := to_jsonb(to_char(due AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'));
        ELSIF name IN ('delay', 'expire', 'unique_for') AND jsonb_typeof(value) = 'string' THEN
            value := to_jsonb("jobwick".seconds_in(value #>> '{}'));
        END IF;
        options := jsonb_set(options, ARRAY[name], value);
    END LOOP;
    IF options -> 'unique_for' IS NOT NULL AND options -> 'unique' IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the option "unique_for" needs a "unique" key';
    END IF;
    RETURN options;
END $$;

-- Returns the job's id. The payload is json, jsonb, or text that holds JSON.
CREATE FUNCTION "jobwick".enqueue(
    job text, payload anycompatible DEFAULT '{}'::text, options jsonb DEFAULT '{}'
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    now_ms bigint := "jobwick".clock(NULL);
    job_id text;
    more text := '';
    body bytea;
    is_first boolean;
BEGIN
    IF "jobwick".is_name(job) IS NOT true THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            '%L is not a job''s name: use 1 to 64 letters, digits, "-", "_", "." or ":"', left(job, 64)
        );
    END IF;
    -- Any other type could have a cast of the caller's own, which would run with this function's rights.
    IF pg_typeof(payload) NOT IN ('json'::regtype, 'jsonb'::regtype, 'text'::regtype, 'varchar'::regtype) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the payload must be JSON; wrap it in to_jsonb()';
    ELSIF payload IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the payload is NULL; for none, leave it out';
    END IF;
    IF options <> '{}' THEN
        options := "jobwick".checked_options(options);
        job_id := options ->> 'id';
        options := options - 'id';
        more := CASE WHEN options = '{}' THEN '' ELSE ',' || substr(left(options::text, -1), 2) END;
    END IF;
    -- A UUID of version 7, as Jobwick's own ids are.
    job_id := coalesce(job_id, lpad(to_hex(now_ms), 12, '0') || '7'
        || substr(replace(gen_random_uuid()::text, '-', ''), 14));
    body := convert_to('{"v":1,"id":' || to_json(job_id) || ',"job":"' || job || '","payload":'
        || "jobwick".checked_json(payload::text) || more || '}', 'UTF8');
    IF octet_length(body) > 1032192 THEN
        RAISE program_limit_exceeded USING MESSAGE = format(
            'the job is %s bytes, and the limit is 1032192; keep the data in a table and send its key',
            octet_length(body)
        );
    END IF;
    -- One hint is enough for all the jobs of a transaction.
    is_first := current_setting('jobwick.announced', true) IS DISTINCT FROM '"jobwick"';
    IF is_first THEN
        PERFORM set_config('jobwick.announced', '"jobwick"', true);
        -- The transaction needs its id before the row gets one: see `inbox_floors`.
        PERFORM txid_current();
    END IF;
    INSERT INTO "jobwick".inbox (sent, is_first, body) VALUES (now_ms, is_first, body);
    RETURN job_id;
END $$;
REVOKE ALL ON FUNCTION "jobwick".enqueue FROM PUBLIC;
