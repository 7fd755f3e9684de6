-- What a bridge calls. Its role is granted these, and walbridge.send.

-- Takes the strongest lock that enrolling will need on each relation, before any weaker one. PostgreSQL fails a
-- statement as deadlocked, at once, if it asks for a lock on a table where a waiter already holds another.
CREATE OR REPLACE FUNCTION walbridge.lock_for_enrolment(bridge walbridge.bridge, root oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := walbridge.wanted(bridge, root);
    relation oid;
    class record;
    target name;
    mode text;
BEGIN
    FOREACH relation IN ARRAY ARRAY[root] || array_remove(walbridge.family(root), root) LOOP
        SELECT relkind, relpersistence, relreplident INTO class FROM pg_class WHERE oid = relation;
        mode := NULL;
        IF relation = root AND class.relkind = 'p' THEN
            -- ATTACH PARTITION goes past a reader's lock.
            mode := 'SHARE UPDATE EXCLUSIVE';
        ELSIF class.relkind IS DISTINCT FROM 'r' OR walbridge.root_for(bridge, relation) <> root THEN
            CONTINUE;
        ELSIF to_regproc(walbridge.loan_name(relation)) IS NOT NULL THEN
            mode := 'ACCESS EXCLUSIVE';
        ELSIF bridge.manages_feeds THEN
            target := walbridge.feed_for(bridge.feeds, wanted, class.relpersistence,
                                         walbridge.has_identity(bridge, relation, class.relreplident));
            IF bridge.plugin = 'pgoutput' THEN
                SELECT 'SHARE UPDATE EXCLUSIVE' INTO mode FROM unnest(bridge.feeds) feed
                WHERE walbridge.is_member(bridge, feed, relation) <> (feed IS NOT DISTINCT FROM target);
            ELSIF target IS NOT NULL AND (NOT walbridge.is_member(bridge, target, relation) OR EXISTS (
                SELECT FROM pg_trigger WHERE tgrelid = relation AND tgenabled = 'O' AND starts_with(tgname, 'queue_truncate')
            )) THEN
                mode := 'SHARE ROW EXCLUSIVE';
            END IF;
        END IF;
        CONTINUE WHEN mode IS NULL;
        IF mode <> 'SHARE UPDATE EXCLUSIVE' THEN
            -- Writers queue behind these locks, so none is asked for while the work cannot be done.
            PERFORM walbridge.claim(bridge, bridge.feeds[1]);
        END IF;
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN %s MODE', relation::regclass, mode);
        EXCEPTION WHEN insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
END $$;

-- Enrols a table that the bridge finds changed, and reports it. With walbridge.before_slot on, nobody would read
-- the report. That is a setting and no argument, so that a bridge can give it to any edition of this function.
CREATE OR REPLACE FUNCTION walbridge.announce(bridge_name text, root regclass) RETURNS void
LANGUAGE plpgsql @entry@ AS $$
DECLARE
    bridge walbridge.bridge := (SELECT one FROM unnest(walbridge.registered()) one WHERE name = bridge_name);
    locked oid[];
BEGIN
    IF bridge.name IS NULL THEN
        RETURN;
    END IF;
    PERFORM walbridge.lock_for_enrolment(bridge, root);
    BEGIN
        -- Keeps DDL out until the report is in the WAL, so that no newer one can come before it.
        EXECUTE format('LOCK TABLE %s IN ACCESS SHARE MODE', root);
    EXCEPTION WHEN insufficient_privilege THEN
        NULL;
    END;
    locked := ARRAY(SELECT id FROM unnest(walbridge.family(root)) id WHERE walbridge.root_for(bridge, id) = root);
    IF EXISTS (SELECT FROM unnest(locked) id WHERE to_regproc(walbridge.loan_name(id)) IS NOT NULL) THEN
        PERFORM walbridge.end_loans(locked);
    END IF;
    IF bridge.manages_feeds AND current_setting('walbridge.before_slot', true) = 'on' THEN
        PERFORM walbridge.enrol_all(bridge, locked, walbridge.wanted(bridge, walbridge.root_for(bridge, root)), false);
    ELSE
        PERFORM walbridge.report_tree(bridge, root, locked, false);
    END IF;
END $$;

-- A table may have its own identity back only once no bridge publishes its updates.
CREATE OR REPLACE FUNCTION walbridge.end_loans(relations oid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relation oid;
    bridge walbridge.bridge;
BEGIN
    FOR relation IN SELECT id FROM unnest(relations) id WHERE to_regproc(walbridge.loan_name(id)) IS NOT NULL LOOP
        FOREACH bridge IN ARRAY walbridge.registered() LOOP
            IF bridge.plugin = 'pgoutput' AND bridge.manages_feeds AND walbridge.is_member(bridge, bridge.feeds[1], relation) THEN
                PERFORM walbridge.remove_member(bridge, bridge.feeds[1], relation, true);
                PERFORM walbridge.tell(bridge, 'unknown', json_build_object('id', walbridge.root_of(relation)::int8));
            END IF;
        END LOOP;
        PERFORM walbridge.end_loan(relation, false);
    END LOOP;
END $$;

-- Dropped tables that on_drop had to leave in the replication sets.
CREATE OR REPLACE FUNCTION walbridge.tidy_sets(feeds name[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM pglogical.replication_set_table
    WHERE set_id IN (SELECT set_id FROM pglogical.replication_set WHERE set_name = ANY (feeds))
      AND NOT EXISTS (SELECT FROM pg_class WHERE oid = set_reloid);
END $$;

-- Gives a registered bridge its present patterns. False if it is not registered.
CREATE OR REPLACE FUNCTION walbridge.configure(bridge_name text, bridge_id text, patterns jsonb[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bridges walbridge.bridge[] := walbridge.registered_for_update();
    bridge walbridge.bridge := (SELECT one FROM unnest(bridges) one WHERE name = bridge_name);
BEGIN
    IF NOT coalesce(walbridge.seal(bridge_name, bridge.sealed_id) = bridge_id, false) THEN
        RETURN false;
    END IF;
    IF bridge.patterns <> patterns THEN
        bridges := array_remove(bridges, bridge);
        bridge.patterns := patterns;
        PERFORM walbridge.store(bridges || bridge);
    END IF;
    IF bridge.plugin = 'pglogical' AND to_regnamespace('pglogical') IS NOT NULL THEN
        PERFORM walbridge.tidy_sets(bridge.feeds);
    END IF;
    RETURN true;
END $$;

-- After a restore, any of them may be missing, or be there although the bridge is not registered.
CREATE OR REPLACE FUNCTION walbridge.drop_feeds(plugin text, feeds name[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF plugin = 'pgoutput' THEN
        PERFORM walbridge.run(format('DROP PUBLICATION IF EXISTS %I', feed), true) FROM unnest(feeds) feed;
    ELSIF to_regnamespace('pglogical') IS NOT NULL THEN
        PERFORM walbridge.tidy_sets(feeds);
        PERFORM pglogical.drop_replication_set(set_name, true) FROM pglogical.replication_set WHERE set_name = ANY (feeds);
    END IF;
END $$;

-- Returns how many bridges are left.
CREATE OR REPLACE FUNCTION walbridge.unregister(bridge_name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bridges walbridge.bridge[] := walbridge.registered_for_update();
    bridge walbridge.bridge := (SELECT one FROM unnest(bridges) one WHERE name = bridge_name);
BEGIN
    IF bridge.name IS NOT NULL THEN
        bridges := array_remove(bridges, bridge);
        PERFORM walbridge.store(bridges);
    END IF;
    IF bridge.manages_feeds THEN
        PERFORM walbridge.drop_feeds(bridge.plugin, bridge.feeds);
        PERFORM walbridge.end_loans(ARRAY(SELECT oid FROM pg_class WHERE relreplident = 'f'));
    END IF;
    RETURN cardinality(bridges);
END $$;

CREATE OR REPLACE FUNCTION walbridge.register(
    bridge_name text, bridge_id text, plugin text, feeds name[], manages_feeds boolean, patterns jsonb[]
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bridge walbridge.bridge := (bridge_name, walbridge.seal(bridge_name, bridge_id), plugin, feeds, manages_feeds, patterns);
    other text;
BEGIN
    PERFORM walbridge.unregister(bridge_name);
    SELECT one.name INTO other FROM unnest(walbridge.registered_for_update()) one
    WHERE bridge.manages_feeds AND one.manages_feeds AND one.plugin = bridge.plugin AND one.feeds && bridge.feeds;
    IF other IS NOT NULL THEN
        RAISE duplicate_object USING MESSAGE = format('the bridge %s already uses one of the names %s', other, feeds),
                                     HINT = 'Set postgres.slot to another name.';
    END IF;
    PERFORM walbridge.store(walbridge.registered_for_update() || bridge);
    IF manages_feeds THEN
        PERFORM walbridge.drop_feeds(plugin, feeds);
    END IF;
    IF plugin = 'pglogical' THEN
        IF NOT EXISTS (SELECT FROM pglogical.local_node) THEN
            -- Nothing ever connects to this address: the node only has to exist.
            PERFORM pglogical.create_node('walbridge', 'dbname=unused');
        END IF;
        PERFORM pglogical.create_replication_set(feeds[1]);
        PERFORM pglogical.create_replication_set(feeds[2], replicate_update := false, replicate_delete := false);
        PERFORM pg_advisory_xact_lock(hashtext('walbridge'), hashtext('pglogical'));
        PERFORM walbridge.add_member(bridge, feeds[2], 'walbridge.notes', true);
    ELSIF manages_feeds THEN
        EXECUTE format('CREATE PUBLICATION %I %s', feeds[1], @with_options@);
        EXECUTE format('CREATE PUBLICATION %I %s', feeds[2], @with_insert_options@);
    END IF;
END $$;
