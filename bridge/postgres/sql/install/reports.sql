-- Brings a table's enrolment up to date, and tells the bridges what a statement did to it.

-- Reports `top` with its partitions: as a whole table if it is a root. DDL is kept out of those that are `locked`.
CREATE OR REPLACE FUNCTION walbridge.report_tree(bridge walbridge.bridge, top oid, locked oid[], by_trigger boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    root oid := walbridge.root_for(bridge, top);
    wanted text := walbridge.wanted(bridge, root);
    measured oid[] := locked;
    added oid[] := '{}';
    late regclass;
    ordinary json;
BEGIN
    -- A table that is not selected matters only if it was until now.
    IF wanted = 'nothing' AND by_trigger AND NOT (CASE WHEN bridge.manages_feeds THEN walbridge.has_any_member(bridge, locked)
                                                       ELSE walbridge.has_new_name(root) END) THEN
        RETURN;
    END IF;
    IF bridge.manages_feeds THEN
        added := walbridge.enrol_all(bridge, locked, wanted, by_trigger);
    END IF;
    IF NOT by_trigger THEN
        -- An empty partition that is enrolled late needs no snapshot, provided that nobody is writing to it.
        FOR late IN SELECT id FROM unnest(added) id WHERE id <> root AND pg_relation_size(id) = 0 LOOP
            BEGIN
                EXECUTE format('LOCK TABLE ONLY %s IN SHARE MODE NOWAIT', late);
            EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN
                measured := array_remove(measured, late::oid);
            END;
        END LOOP;
    END IF;
    IF top <> root THEN
        PERFORM walbridge.tell(bridge, 'partitions', json_build_object(
            'root', root::int8, 'partitions', walbridge.describe_leaves(bridge, top, measured)));
        RETURN;
    END IF;
    ordinary := walbridge.describe_ordinary(bridge, root);
    IF ordinary IS NOT NULL AND root = ANY (locked) THEN
        PERFORM walbridge.tell(bridge, 'table', json_build_object(
            'table', ordinary, 'by_trigger', by_trigger, 'unlocked', '{}'::int8[]));
    ELSE
        PERFORM walbridge.tell(bridge, 'table', json_build_object(
            'table', coalesce(ordinary, walbridge.describe_table(bridge, root, measured)),
            'by_trigger', by_trigger,
            'unlocked', ARRAY(SELECT id FROM unnest(walbridge.family(root)) id WHERE walbridge.root_for(bridge, id) = root
                              EXCEPT SELECT unnest(locked))::int8[]));
    END IF;
END $$;

-- For a table that cannot be described. What may lack an identity leaves the publication, to be safe.
CREATE OR REPLACE FUNCTION walbridge.report_unknown(bridge walbridge.bridge, root oid, relations oid[], always boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relation oid;
    -- pgoutput still sends the types with the rows. pglogical does not.
    interrupted boolean := always OR bridge.plugin = 'pglogical';
BEGIN
    FOREACH relation IN ARRAY relations LOOP
        CONTINUE WHEN bridge.plugin <> 'pgoutput' OR NOT bridge.manages_feeds OR NOT walbridge.is_table(relation);
        IF pg_get_replica_identity_index(relation) IS NULL AND walbridge.is_member(bridge, bridge.feeds[1], relation) THEN
            PERFORM walbridge.try_to_remove(bridge, bridge.feeds[1], relation, false, true);
            interrupted := true;
        END IF;
    END LOOP;
    IF interrupted THEN
        -- One that has just been attached is still a table of its own to the bridge.
        PERFORM walbridge.tell(bridge, 'unknown', json_build_object('id', id::int8))
        FROM (SELECT root UNION SELECT id FROM unnest(relations) id WHERE walbridge.is_table(id)) tables(id);
    END IF;
END $$;

-- Reports to every bridge. `locked` has `top` and those of its partitions that the statement may have altered.
CREATE OR REPLACE FUNCTION walbridge.report_to_all(top oid, locked oid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bridge walbridge.bridge;
    outdated boolean := walbridge.has_old_snapshot();
    relation oid;
BEGIN
    IF outdated THEN
        outdated := walbridge.is_any_outdated(locked);
    END IF;
    FOREACH relation IN ARRAY locked LOOP
        EXIT WHEN outdated;
        PERFORM walbridge.end_loan(relation, true);
    END LOOP;
    FOREACH bridge IN ARRAY walbridge.registered() LOOP
        BEGIN
            IF outdated THEN
                PERFORM walbridge.report_unknown(bridge, walbridge.root_of(top), locked, false);
            ELSE
                PERFORM walbridge.report_tree(bridge, top, locked, true);
            END IF;
        EXCEPTION WHEN OTHERS THEN
            RAISE LOG 'walbridge could not report %: %', top::regclass, SQLERRM;
            PERFORM walbridge.report_unknown(bridge, walbridge.root_of(top), locked, true);
        END;
    END LOOP;
END $$;

-- For a partitioned table that was altered. `may_move` says that the statement may be ATTACH or DETACH PARTITION.
CREATE OR REPLACE FUNCTION walbridge.report_partitioned(parent oid, may_move boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    locks record := walbridge.own_locks();
    top oid := parent;
    moved record;
BEGIN
    IF may_move THEN
        moved := walbridge.moved_partition(parent, locks.against_ddl, locks.writer);
        IF moved.detached IS NOT NULL THEN
            PERFORM walbridge.tell_all('detached', json_build_object(
                'root', walbridge.root_of(parent)::int8, 'ids', walbridge.family(moved.detached)::int8[]));
        END IF;
        IF num_nonnulls(moved.attached, moved.detached) > 0 THEN
            top := moved.attached;
        END IF;
    END IF;
    IF top IS NULL THEN
        RETURN;
    ELSIF walbridge.has_old_snapshot() THEN
        PERFORM walbridge.report_to_all(top, ARRAY(
            SELECT DISTINCT id FROM unnest(locks.against_ddl) id
            WHERE id = top OR top IN (SELECT relid FROM pg_partition_ancestors(id))));
    ELSE
        PERFORM walbridge.report_to_all(top, ARRAY(
            SELECT unnest(walbridge.family(top)) INTERSECT SELECT unnest(locks.against_ddl)));
    END IF;
END $$;

-- Whether a table that has just been made concerns no bridge.
CREATE OR REPLACE FUNCTION walbridge.is_unwanted(relation oid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    bridge walbridge.bridge;
BEGIN
    FOREACH bridge IN ARRAY walbridge.registered() LOOP
        IF NOT bridge.manages_feeds OR walbridge.wanted(bridge, walbridge.root_for(bridge, relation)) <> 'nothing' THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

-- Reports the relations that a statement names, and the tables that it altered with them.
CREATE OR REPLACE FUNCTION walbridge.report_relations(named oid[], is_new boolean, may_move boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    relation oid;
    class record;
    locked oid[];
    -- Followers join the list, each once.
    given int := cardinality(named);
    done int := 0;
BEGIN
    WHILE done < cardinality(named) LOOP
        done := done + 1;
        relation := named[done];
        CONTINUE WHEN walbridge.root_of(relation) <> relation AND walbridge.root_of(relation) = ANY (named);
        CONTINUE WHEN is_new AND walbridge.is_unwanted(relation);
        -- With an old snapshot, a table may show twice or not at all.
        SELECT relkind, reltype, relhassubclass INTO class FROM pg_class WHERE oid = relation;
        IF class.relkind = 'p' AND NOT is_new OR class.relkind IS NULL AND walbridge.is_table(relation) THEN
            PERFORM walbridge.report_partitioned(relation, may_move AND done <= given AND class.relkind IS NOT NULL);
        ELSIF class.relkind IN ('r', 'p') OR class.relkind = 'f' AND walbridge.root_of(relation) <> relation THEN
            PERFORM walbridge.report_to_all(relation, ARRAY[relation]);
        END IF;
        CONTINUE WHEN is_new;
        -- Its row type may be a column's type, and other tables may inherit from it or be OF its type.
        IF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'
                   AND refobjid = ANY (ARRAY[class.reltype, (SELECT typarray FROM pg_type WHERE oid = class.reltype)])) THEN
            PERFORM walbridge.report_types(ARRAY[class.reltype]);
        END IF;
        IF class.relkind = 'c' OR class.relkind IN ('r', 'f') AND class.relhassubclass
           OR class.relkind IS DISTINCT FROM 'p' AND walbridge.has_old_snapshot() THEN
            locked := (walbridge.own_locks()).against_ddl;
            named := named || ARRAY(
                (SELECT inhrelid FROM pg_inherits WHERE inhparent = relation
                 UNION SELECT objid FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid = class.reltype
                       AND classid = 'pg_class'::regclass AND objsubid = 0 AND deptype = 'n'
                 -- An old snapshot hides a link that was made since.
                 UNION SELECT id FROM unnest(locked) id
                       WHERE walbridge.has_old_snapshot() AND walbridge.is_table(id) AND walbridge.is_any_outdated(ARRAY[id]))
                INTERSECT SELECT unnest(locked)
                EXCEPT SELECT unnest(named));
        END IF;
    END LOOP;
END $$;
