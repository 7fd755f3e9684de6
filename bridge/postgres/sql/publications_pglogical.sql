-- How each leaf reaches the slot: the replication sets that have it.
SELECT r.oid AS relation, s.replicate_update AND s.replicate_delete AS everything, s.replicate_insert AS inserts,
       false AS via_root, true AS generated, NULL::text AS row_filter, NULL::name[] AS listed
FROM pglogical.replication_set s
JOIN relations r ON EXISTS (
    SELECT FROM pglogical.replication_set_table t WHERE t.set_id = s.set_id AND t.set_reloid = r.oid OFFSET 0)
WHERE s.set_name = ANY (@publication_names@)
