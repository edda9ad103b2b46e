-- Prints what plpgsql_check finds in the schema's functions. A line counts from the start of the body.
-- Those in plain SQL were checked by the server as it made them.

CREATE EXTENSION plpgsql_check;

-- One that takes `anycompatible` is checked with text.
SELECT concat_ws(
    ': ', proname || coalesce(':' || found.lineno, ''), found.level, found.message, found.detail, found.hint
)
FROM pg_proc
JOIN pg_language ON pg_language.oid = prolang
LEFT JOIN pg_trigger ON tgfoid = pg_proc.oid
CROSS JOIN plpgsql_check_function_tb(
    pg_proc.oid::regprocedure, coalesce(tgrelid, 0), fatal_errors => false, extra_warnings => true,
    security_warnings => true, anycompatibletype => 'text'
) AS found
WHERE pronamespace = 'jobwick'::regnamespace AND lanname = 'plpgsql'
ORDER BY proname, found.lineno;
