-- The store's reads. An expired record is absent, in reads and in conditions.

CREATE FUNCTION "jobwick".read_records(test_time bigint, parts bytea[], sorts bytea[])
RETURNS TABLE (place integer, found_version bigint, found_value bytea) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
BEGIN
    FOR i IN 1..cardinality(parts) LOOP
        RETURN QUERY SELECT i, version, value FROM "jobwick".records
        WHERE part = parts[i] AND sort = sorts[i] AND (expires > now_ms) IS NOT false;
    END LOOP;
END $$;

CREATE FUNCTION "jobwick".scan_records(
    test_time bigint, of_part bytea, after_sort bytea, before_sort bytea, backwards boolean,
    most integer, most_bytes bigint
) RETURNS TABLE (found_sort bytea, found_version bigint, found_value bytea) LANGUAGE plpgsql AS $$
DECLARE
    now_ms bigint := "jobwick".clock(test_time);
    matching refcursor;
BEGIN
    IF backwards THEN
        OPEN matching NO SCROLL FOR SELECT sort, version, value FROM "jobwick".records
        WHERE part = of_part AND sort > after_sort AND sort < before_sort
            AND (expires > now_ms) IS NOT false
        ORDER BY sort DESC LIMIT most;
    ELSE
        OPEN matching NO SCROLL FOR SELECT sort, version, value FROM "jobwick".records
        WHERE part = of_part AND sort > after_sort AND sort < before_sort
            AND (expires > now_ms) IS NOT false
        ORDER BY sort LIMIT most;
    END IF;
    WHILE most_bytes >= 0 LOOP
        FETCH matching INTO found_sort, found_version, found_value;
        EXIT WHEN NOT FOUND;
        most_bytes := most_bytes - octet_length(found_value);
        RETURN NEXT;
    END LOOP;
    CLOSE matching;
END $$;

-- The sum of two counters, each a JSON object of whole numbers.
CREATE FUNCTION "jobwick".add_counts(old_counts bytea, more_counts bytea) RETURNS bytea
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT convert_to(coalesce(json_object_agg(key, total), '{}')::text, 'UTF8') FROM (
        SELECT key, sum(value::bigint) AS total
        FROM unnest(ARRAY[old_counts, more_counts]) AS counts,
            json_each_text(convert_from(counts, 'UTF8')::json)
        GROUP BY key
    ) AS sums);
END $$;
