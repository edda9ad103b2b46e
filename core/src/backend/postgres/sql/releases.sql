-- Format 3: released plugins, which only the schema's owner and those whom it names can write.

UPDATE "jobwick".format SET version = 3;

CREATE TABLE "jobwick".releases (name text COLLATE "C" PRIMARY KEY, content bytea NOT NULL);
-- It is compressed already.
ALTER TABLE "jobwick".releases ALTER content SET STORAGE EXTERNAL;

-- So that a grant on all tables of the schema allows no write. Row security would do the same, and
-- would make pg_dump fail for a role that only reads.
CREATE FUNCTION "jobwick".guard_releases()
RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = 'only `jobwick release` may change the releases';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON "jobwick".releases
FOR EACH STATEMENT EXECUTE FUNCTION "jobwick".guard_releases();
ALTER TABLE "jobwick".releases ENABLE ALWAYS TRIGGER guard;

DO $$
DECLARE
    worker text;
BEGIN
    FOR worker IN
        SELECT DISTINCT coalesce(nullif(granted.grantee, 0)::regrole::text, 'PUBLIC')
        FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl) AS granted
        WHERE oid = '"jobwick".records'::regclass AND granted.grantee <> relowner
            AND granted.privilege_type = 'SELECT'
    LOOP
        EXECUTE format('GRANT SELECT ON "jobwick".releases TO %s', worker);
        -- A trigger would run with the rights of a deployer who writes to the table.
        EXECUTE format('REVOKE TRIGGER ON ALL TABLES IN SCHEMA "jobwick" FROM %s', worker);
    END LOOP;
END $$;

CREATE FUNCTION "jobwick".read_release(of_name text) RETURNS SETOF bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT content FROM "jobwick".releases WHERE name = of_name;
END $$;

-- NULL deletes.
CREATE FUNCTION "jobwick".write_release(of_name text, new_content bytea)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF new_content IS NULL THEN
        DELETE FROM "jobwick".releases WHERE name = of_name;
    ELSE
        INSERT INTO "jobwick".releases VALUES (of_name, new_content)
        ON CONFLICT (name) DO UPDATE SET content = excluded.content;
    END IF;
END $$;
REVOKE ALL ON FUNCTION "jobwick".write_release FROM PUBLIC;

-- Whether a login could change a release, as itself or as any role that it can become. NULL stands
-- for the caller's own login, or database.
CREATE FUNCTION "jobwick".may_write_releases(login_name text, database_name text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(database_name, current_database()) = current_database() AND EXISTS (
        SELECT FROM pg_roles AS login
        JOIN pg_roles AS acting ON pg_has_role(login.oid, acting.oid, 'MEMBER')
        JOIN pg_namespace AS own ON own.oid = '"jobwick"'::regnamespace
        JOIN pg_class AS each_table ON relnamespace = own.oid AND relkind = 'r'
        WHERE login.rolname = coalesce(login_name, session_user) AND (
            acting.oid IN (nspowner, relowner)
            OR has_function_privilege(acting.oid, '"jobwick".write_release'::regproc::oid, 'EXECUTE')
            OR has_table_privilege(acting.oid, each_table.oid, 'TRIGGER')
            -- Before version 16, such a role could make itself a member of any other.
            OR acting.rolcreaterole AND current_setting('server_version_num')::integer < 160000
        )
    );
END $$;
