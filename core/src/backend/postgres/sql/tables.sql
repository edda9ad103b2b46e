-- The tables. Times are milliseconds since the Unix epoch.

DO $$
BEGIN
    -- IF NOT EXISTS would need the right to create a schema even where it is there.
    IF pg_catalog.to_regnamespace('"jobwick"') IS NULL THEN
        CREATE SCHEMA "jobwick";
    END IF;
END $$;

CREATE TABLE "jobwick".format (version integer PRIMARY KEY);
INSERT INTO "jobwick".format VALUES (1);

-- Messages that were sent together. Each has a slot in the arrays.
CREATE TABLE "jobwick".pages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sent bigint NOT NULL,
    queue text COLLATE "C" NOT NULL,
    -- The job type's lane.
    stream integer NOT NULL,
    tenant bigint,
    fifo_group text COLLATE "C",
    -- In a FIFO group, all but the oldest page are blocked.
    blocked boolean NOT NULL,
    -- Its place in line, while it has a message ready.
    lane integer,
    turn bigint,
    -- When its next delayed or hidden message is ready.
    wakes bigint,
    -- How many messages are left, and the earliest time at which one of them is visible.
    remaining integer NOT NULL,
    since bigint NOT NULL,
    receives integer[] NOT NULL,
    -- NULL for a message that has been deleted.
    visible bigint[] NOT NULL,
    id_hashes integer[] NOT NULL,
    -- The hash of the job's id, if the page was sent with one message.
    only_id integer,
    bodies bytea NOT NULL
);
-- No other index has the plain `id`. Where statistics say that the table is empty, the planner would
-- as soon read the whole of such an index to find one row.
CREATE INDEX pages_in_turn ON "jobwick".pages (queue, lane, turn) WHERE turn IS NOT NULL;
CREATE INDEX pages_waking ON "jobwick".pages (queue, wakes) WHERE wakes IS NOT NULL;
CREATE INDEX pages_of_tenants ON "jobwick".pages (queue, lane, tenant, turn)
WHERE tenant IS NOT NULL AND turn IS NOT NULL;
CREATE INDEX pages_of_groups ON "jobwick".pages (queue, fifo_group, (id + 0));
CREATE INDEX pages_by_job ON "jobwick".pages (only_id);

-- While any transaction holds an old snapshot, PostgreSQL keeps the rows that have been deleted,
-- and they pile up at the start of each index. So a scan starts at a floor, which `tidy` raises.
-- The lane -1 has the floor of `wakes`.
CREATE TABLE "jobwick".lanes (
    queue text COLLATE "C" NOT NULL,
    lane integer NOT NULL,
    floor bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (queue, lane)
);

CREATE TABLE "jobwick".records (
    part bytea NOT NULL,
    sort bytea NOT NULL,
    version bigint NOT NULL,
    expires bigint,
    value bytea NOT NULL,
    PRIMARY KEY (part, sort)
);
CREATE INDEX records_expiring ON "jobwick".records (expires) WHERE expires IS NOT NULL;

-- What `enqueue` has been given, until a worker sorts it into the queues.
CREATE TABLE "jobwick".inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    transaction_id bigint NOT NULL DEFAULT pg_catalog.txid_current(),
    sent bigint NOT NULL,
    -- Of its transaction's rows.
    is_first boolean NOT NULL,
    -- Set on the first of the rows that a worker is sorting.
    taken_until bigint,
    -- UTF-8, whatever the database's encoding.
    body bytea NOT NULL
);
CREATE INDEX inbox_by_transaction ON "jobwick".inbox (transaction_id, (id + 0));
CREATE INDEX inbox_taken ON "jobwick".inbox (taken_until) WHERE taken_until IS NOT NULL;

-- Only a transaction that was open when the floor was set can still commit a row below it.
-- It moves often, so each floor is a new row, and the index leads to the last one first.
CREATE TABLE "jobwick".inbox_floors (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    floor bigint NOT NULL,
    open_transactions bigint[] NOT NULL
);
INSERT INTO "jobwick".inbox_floors (floor, open_transactions) VALUES (0, '{}');

-- Holds the time of the last hint. Unlike a row, a sequence makes no transaction wait for another.
CREATE SEQUENCE "jobwick".last_hint;

-- Messages live for moments, and history is compressed already.
ALTER TABLE "jobwick".pages ALTER bodies SET STORAGE EXTERNAL;
ALTER TABLE "jobwick".records ALTER value SET STORAGE EXTERNAL;

-- These two are mostly dead rows, so they are vacuumed early and at full speed.
ALTER TABLE "jobwick".pages SET (
    autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0
);
ALTER TABLE "jobwick".inbox SET (
    autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0
);
