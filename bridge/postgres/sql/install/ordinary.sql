-- The description of an ordinary table, or NULL for any other. It equals that of describe.sql, whose plan takes
-- several times as long to start as a quick ALTER TABLE takes to run.

CREATE OR REPLACE FUNCTION walbridge.memberships(bridge walbridge.bridge, wanted oid) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    IF bridge.plugin = 'pglogical' THEN
        RETURN @memberships_pglogical@;
    END IF;
    RETURN @memberships_pgoutput@;
END $$;

CREATE OR REPLACE FUNCTION walbridge.describe_ordinary(bridge walbridge.bridge, wanted oid) RETURNS json
LANGUAGE plpgsql @pinned@ AS $$
DECLARE
    class record;
    attributes record;
    key json;
    memberships json;
BEGIN
    SELECT relname, relfilenode, relpages, (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) INTO class
    FROM pg_class WHERE oid = wanted AND relkind = 'r' AND relpersistence = 'p' AND relreplident = 'd'
                    AND NOT relispartition AND NOT relhassubclass;
    IF NOT FOUND OR NOT bridge.manages_feeds THEN
        RETURN NULL;
    END IF;
    SELECT bool_and(t.oid < 10000 AND t.typtype = 'b' AND t.typelem = 0 AND a.attgenerated = '') AS are_ordinary,
           json_agg(json_build_object(
               'oid', t.oid::int8, 'schema', 'pg_catalog', 'name', t.typname, 'kind', 'base', 'delimiter', t.typdelim
           )) AS types,
           json_agg(json_build_object(
               'name', a.attname, 'number', a.attnum, 'type', t.oid::int8, 'typmod', a.atttypmod,
               'type_name', format_type(a.atttypid, a.atttypmod), 'not_null', a.attnotnull,
               'default', pg_get_expr(d.adbin, wanted), 'has_missing_value', a.atthasmissing,
               'missing_value', CASE WHEN a.atthasmissing THEN array_to_string(a.attmissingval, '') END,
               'stamp', json_build_array(a.xmin::text::int8, coalesce(d.oid::int8, 0))
           ) ORDER BY a.attnum) AS columns
    INTO attributes
    FROM pg_attribute a
    CROSS JOIN LATERAL (SELECT oid, typname, typtype, typelem, typdelim FROM pg_type WHERE oid = a.atttypid OFFSET 0) t
    LEFT JOIN LATERAL (SELECT oid, adbin FROM pg_attrdef WHERE adrelid = wanted AND adnum = a.attnum OFFSET 0) d ON true
    WHERE a.attrelid = wanted AND a.attnum > 0 AND NOT a.attisdropped;
    IF attributes.are_ordinary IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    -- Someone has edited the publication.
    IF bridge.plugin = 'pgoutput' THEN
        IF EXISTS (SELECT FROM pg_publication_rel m WHERE prrelid = wanted
                   AND (SELECT pubname = ANY (bridge.feeds) AND (NOT pubtruncate OR @is_filtered@)
                        FROM pg_publication WHERE oid = m.prpubid)) THEN
            RETURN NULL;
        END IF;
    END IF;
    memberships := walbridge.memberships(bridge, wanted);
    IF json_array_length(memberships) <> 1 THEN
        RETURN NULL;
    END IF;
    SELECT json_agg(a.attname ORDER BY k.position) INTO key
    FROM pg_index i CROSS JOIN LATERAL unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, position)
    CROSS JOIN LATERAL (SELECT attname FROM pg_attribute WHERE attrelid = wanted AND attnum = k.attnum OFFSET 0) a
    WHERE i.indrelid = wanted AND i.indisprimary AND i.indimmediate AND i.indisvalid AND k.position <= i.indnkeyatts;
    RETURN json_build_object(
        'id', wanted::int8, 'schema', class.nspname, 'name', class.relname, 'partitioned', false, 'key', key,
        'via_root', false, 'row_filter', NULL, 'types', attributes.types, 'columns', attributes.columns,
        'partitions', json_build_array(json_build_object(
            'id', wanted::int8, 'schema', class.nspname, 'name', class.relname,
            'published', split_part(memberships ->> 0, ' ', 1), 'identity', 'd', 'identity_columns', key,
            'filenode', class.relfilenode::int8, 'empty', class.relpages = 0 AND pg_relation_size(wanted) = 0,
            'memberships', memberships)));
END $$;
