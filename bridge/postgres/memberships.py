"""SQL for the memberships that bring a relation's changes to the slot, each by its own identity.

A membership is three words: what it carries (`all` or `inserts`), the version of its publication or set, and
the version of the relation's place in it. A row of the catalog that is changed and changed back has another
`xmin`, and one that is made again another `oid`, so a membership that reads the same has held all the while.
Freezing and `VACUUM FULL` keep both. On pglogical a fourth word is the version of the trigger that reports
`TRUNCATE`, ending in its `tgenabled`.
"""

SCHEMA_PUBLICATIONS = 150000
_GENERATED_COLUMNS = 180000

# The relation and its ancestors, with the version of the row that ties each to its parent.
# UNION ends the walk where an old snapshot shows a circle.
_LINEAGE = """WITH RECURSIVE lineage(id, tie) AS (
        SELECT {relation}::oid, NULL::text
        UNION
        SELECT up.* FROM lineage CROSS JOIN LATERAL (
            SELECT inhparent, xmin::text FROM pg_inherits
            WHERE inhrelid = lineage.id AND (SELECT relispartition FROM pg_class WHERE oid = lineage.id)
            OFFSET 0) up)"""
_TIES = "(SELECT string_agg(tie, '.' ORDER BY id) FROM lineage)"

_PUBLICATIONS = """to_json(ARRAY({lineage}
    SELECT concat_ws(' ', CASE WHEN pub.pubupdate AND pub.pubdelete THEN 'all' ELSE 'inserts' END,
                     concat_ws('.', pub.oid, pub.xmin, {generated}), concat_ws('/', place.version, {ties}))
    FROM pg_publication pub CROSS JOIN LATERAL (
        SELECT 'database' WHERE pub.puballtables
        UNION ALL
        SELECT (SELECT CASE WHEN tie IS NULL THEN 'table.' ELSE 'ancestor.' END || oid
                FROM pg_publication_rel WHERE prrelid = lineage.id AND prpubid = pub.oid) FROM lineage
        {by_schema}) place(version)
    WHERE pub.pubname = ANY ({publications}) AND pub.pubinsert AND place.version IS NOT NULL ORDER BY 1))"""

# Moving a table to another schema rewrites this dependency, and nothing else does.
_BY_SCHEMA = """UNION ALL
        SELECT (SELECT concat_ws('.', 'schema', listed.oid, home.xmin)
                FROM pg_depend home JOIN pg_publication_namespace listed ON listed.pnnspid = home.refobjid
                WHERE home.classid = 'pg_class'::regclass AND home.objid = lineage.id AND home.objsubid = 0
                  AND home.refclassid = 'pg_namespace'::regclass AND listed.pnpubid = pub.oid LIMIT 1)
        FROM lineage"""

# A set's id is a hash of its name, and a membership has none.
_SETS = """to_json(ARRAY({lineage}
    SELECT concat_ws(' ', CASE WHEN rs.replicate_update AND rs.replicate_delete THEN 'all' ELSE 'inserts' END,
                     concat_ws('.', rs.set_id, rs.xmin), concat_ws('/', 'table.' || listed.xmin, {ties}),
                     coalesce((SELECT min(concat_ws('.', tg.oid, tg.xmin, tg.tgenabled))
                               FROM pg_trigger tg WHERE tg.tgrelid = {relation}
                                 AND tg.tgfoid = 'pglogical.queue_truncate'::regproc), 'missing'))
    FROM pglogical.replication_set rs
    JOIN pglogical.replication_set_table listed ON listed.set_id = rs.set_id AND listed.set_reloid = {relation}
    WHERE rs.set_name = ANY ({publications}) AND rs.replicate_insert ORDER BY 1))"""


def memberships_sql(plugin: str, version: int, *, relation: str, publications: str) -> str:
    """An expression for a JSON array. `relation` is SQL for an oid, and `publications` for an array of names."""
    return (_SETS if plugin == "pglogical" else _PUBLICATIONS).format(
        lineage=_LINEAGE.format(relation=relation),
        ties=_TIES,
        relation=relation,
        publications=publications,
        by_schema=_BY_SCHEMA if version >= SCHEMA_PUBLICATIONS else "",
        generated="CASE WHEN pub.pubgencols = 's' THEN 'stored' END"
        if version >= _GENERATED_COLUMNS
        else "NULL",
    )
