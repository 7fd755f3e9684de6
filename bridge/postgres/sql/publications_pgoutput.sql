-- How each leaf reaches the slot: the publications that have it, its schema or an ancestor.
SELECT r.oid AS relation, p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AS everything,
       p.pubinsert AS inserts, p.pubviaroot AS via_root,
       coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) AS generated,
       @row_filter@ AS row_filter,
       (SELECT array_agg(attname) FROM pg_attribute
        WHERE attrelid = m.prrelid AND attnum = ANY (@column_list@)) AS listed
FROM pg_publication p
CROSS JOIN relations r
LEFT JOIN LATERAL (
    SELECT * FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY (r.lineage)
    ORDER BY array_position(r.lineage, prrelid) LIMIT 1) m ON true
WHERE p.pubname = ANY (@publication_names@) AND r.relkind = 'r' AND r.relpersistence = 'p'
  AND (p.puballtables OR m.prrelid IS NOT NULL OR @by_schema@)
