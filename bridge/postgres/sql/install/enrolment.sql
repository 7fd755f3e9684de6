-- Puts the relations that hold a table's rows into a bridge's publications or replication sets, and takes them out.

-- Changing a publication locks it until the transaction ends, and pglogical locks all sets at once. Neither can
-- be asked for without waiting, so whoever changes one first takes this lock, which can.
CREATE OR REPLACE FUNCTION walbridge.claim(bridge walbridge.bridge, feed name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF bridge.plugin = 'pglogical' AND current_setting('transaction_isolation') = 'serializable' THEN
        -- Its sets are ordinary tables. Writing to them could make the application's transactions conflict.
        RAISE lock_not_available;
    END IF;
    IF NOT pg_try_advisory_xact_lock(hashtext('walbridge'),
                                     hashtext(CASE bridge.plugin WHEN 'pgoutput' THEN feed::text ELSE 'pglogical' END)) THEN
        RAISE lock_not_available;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION walbridge.is_member(bridge walbridge.bridge, feed name, relation oid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF bridge.plugin = 'pglogical' THEN
        RETURN EXISTS (SELECT FROM pglogical.replication_set_table WHERE set_reloid = relation
                       AND set_id = (SELECT set_id FROM pglogical.replication_set WHERE set_name = feed));
    ELSIF NOT walbridge.has_old_snapshot() THEN
        RETURN EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = relation
                       AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = feed));
    END IF;
    BEGIN
        PERFORM pg_get_object_address('publication relation', walbridge.name_of('pg_class', relation), ARRAY[feed::text]);
        RETURN true;
    EXCEPTION WHEN undefined_object THEN
        RETURN false;
    END;
END $$;

CREATE OR REPLACE FUNCTION walbridge.has_any_member(bridge walbridge.bridge, relations oid[]) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF bridge.plugin = 'pglogical' THEN
        RETURN EXISTS (SELECT FROM pglogical.replication_set_table WHERE set_reloid = ANY (relations)
                       AND set_id = ANY (ARRAY(SELECT set_id FROM pglogical.replication_set WHERE set_name = ANY (bridge.feeds))));
    ELSIF NOT walbridge.has_old_snapshot() THEN
        RETURN EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = ANY (relations)
                       AND (SELECT pubname FROM pg_publication WHERE oid = prpubid) = ANY (bridge.feeds));
    END IF;
    RETURN EXISTS (SELECT FROM unnest(relations) id, unnest(bridge.feeds) feed WHERE walbridge.is_member(bridge, feed, id));
END $$;

-- ENABLE TRIGGER ALL leaves it at ORIGIN, where a TRUNCATE under session_replication_role = replica is missed.
CREATE OR REPLACE FUNCTION walbridge.keep_truncate_trigger(relation regclass, patient boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walbridge.run(format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', relation, tgname), patient)
    FROM pg_trigger WHERE tgrelid = relation AND tgenabled = 'O' AND tgfoid = (
        SELECT oid FROM pg_proc WHERE proname = 'queue_truncate' AND pronamespace = 'pglogical'::regnamespace);
END $$;

CREATE OR REPLACE FUNCTION walbridge.add_member(bridge walbridge.bridge, feed name, relation regclass, patient boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walbridge.claim(bridge, feed);
    IF bridge.plugin = 'pgoutput' THEN
        PERFORM walbridge.run(format('ALTER PUBLICATION %I ADD TABLE ONLY %s', feed, relation), patient);
        RETURN;
    END IF;
    PERFORM walbridge.run(format('SELECT pglogical.replication_set_add_table(%L, %s::oid)', feed, relation::oid), patient);
    -- This dependency would make the application's plain DROP TABLE fail. on_drop tidies up instead.
    DELETE FROM pglogical.depend
    WHERE refobjid = relation AND classid = 'pglogical.replication_set_table'::regclass
      AND objid = (SELECT set_id FROM pglogical.replication_set WHERE set_name = feed);
    PERFORM walbridge.keep_truncate_trigger(relation, patient);
END $$;

CREATE OR REPLACE FUNCTION walbridge.remove_member(bridge walbridge.bridge, feed name, relation regclass, patient boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walbridge.claim(bridge, feed);
    PERFORM walbridge.run(CASE bridge.plugin
        WHEN 'pgoutput' THEN format('ALTER PUBLICATION %I DROP TABLE ONLY %s', feed, relation)
        ELSE format('SELECT pglogical.replication_set_remove_table(%L, %s::oid)', feed, relation::oid) END, patient);
END $$;

-- Whether the transaction already keeps writers out of a relation, so that enrolling it holds up nobody.
CREATE OR REPLACE FUNCTION walbridge.keeps_writers_out(relation oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Reading pg_locks takes longer with each lock, so it is spared for a table or a key that has just been made.
    IF walbridge.has_new_name(relation) OR EXISTS (
        SELECT FROM pg_index WHERE indrelid = relation AND (indisprimary OR indisreplident) AND walbridge.is_recent(xmin)
    ) THEN
        RETURN true;
    END IF;
    RETURN relation = ANY ((walbridge.own_locks()).against_writes);
END $$;

-- The trigger leaves what would need waiting to the bridge, which sees it in the report. The bridge gets
-- lock_not_available, and tries again. Returns whether the relation was added.
CREATE OR REPLACE FUNCTION walbridge.try_to_add(bridge walbridge.bridge, feed name, relation regclass, by_trigger boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF by_trigger THEN
        IF NOT walbridge.keeps_writers_out(relation) THEN
            RETURN false;
        END IF;
        EXECUTE format('LOCK TABLE ONLY %s IN SHARE ROW EXCLUSIVE MODE NOWAIT', relation);
    END IF;
    PERFORM walbridge.add_member(bridge, feed, relation, NOT by_trigger);
    RETURN true;
EXCEPTION
    -- First, because object_not_in_prerequisite_state is a whole class of errors, and has lock_not_available in it.
    WHEN lock_not_available OR deadlock_detected THEN
        IF NOT by_trigger THEN
            RAISE;
        END IF;
        RETURN false;
    -- Someone else's table, a restored copy that lacks the publication, or an old snapshot that hides a member.
    WHEN insufficient_privilege OR undefined_object OR object_not_in_prerequisite_state OR unique_violation THEN
        RETURN false;
END $$;

CREATE OR REPLACE FUNCTION walbridge.try_to_remove(
    bridge walbridge.bridge, feed name, relation regclass, has_identity boolean, by_trigger boolean
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walbridge.remove_member(bridge, feed, relation, NOT by_trigger);
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    IF NOT by_trigger THEN
        RAISE;
    ELSIF NOT has_identity AND bridge.plugin = 'pgoutput' AND feed = bridge.feeds[1] THEN
        PERFORM walbridge.lend_identity(relation);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION walbridge.has_identity(bridge walbridge.bridge, relation oid, setting "char") RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF setting <> 'f' THEN
        RETURN pg_get_replica_identity_index(relation) IS NOT NULL;
    END IF;
    -- PostgreSQL also fails the updates of a published table that has FULL and a virtual column.
    RETURN bridge.plugin = 'pgoutput' AND to_regproc(walbridge.loan_name(relation)) IS NULL
       AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v' AND NOT attisdropped);
END $$;

-- The publication or set that a relation belongs in, if any.
CREATE OR REPLACE FUNCTION walbridge.feed_for(feeds name[], wanted text, persistence "char", has_identity boolean)
RETURNS name LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN persistence <> 'p' THEN NULL
                WHEN wanted = 'inserts' THEN feeds[2]
                WHEN wanted = 'all' AND has_identity THEN feeds[1] END
$$;

-- Makes the relations send the `wanted` changes, as far as each can. Returns those that it has added.
CREATE OR REPLACE FUNCTION walbridge.enrol_all(bridge walbridge.bridge, relations oid[], wanted text, by_trigger boolean)
RETURNS oid[] LANGUAGE plpgsql AS $$
DECLARE
    relation oid;
    class record;
    has_identity boolean;
    target name;
    feed name;
    added oid[] := '{}';
BEGIN
    FOREACH relation IN ARRAY relations LOOP
        SELECT relkind, relpersistence, relreplident INTO class FROM pg_class WHERE oid = relation;
        CONTINUE WHEN class.relkind IS DISTINCT FROM 'r';
        has_identity := walbridge.has_identity(bridge, relation, class.relreplident);
        target := walbridge.feed_for(bridge.feeds, wanted, class.relpersistence, has_identity);
        FOREACH feed IN ARRAY bridge.feeds LOOP
            IF feed IS DISTINCT FROM target AND walbridge.is_member(bridge, feed, relation) THEN
                PERFORM walbridge.try_to_remove(bridge, feed, relation, has_identity, by_trigger);
            END IF;
        END LOOP;
        CONTINUE WHEN target IS NULL;
        IF NOT walbridge.is_member(bridge, target, relation) THEN
            IF walbridge.try_to_add(bridge, target, relation, by_trigger) THEN
                added := added || relation;
            END IF;
        ELSIF bridge.plugin = 'pglogical' THEN
            PERFORM walbridge.keep_truncate_trigger(relation, NOT by_trigger);
        END IF;
    END LOOP;
    RETURN added;
END $$;
