-- What older rows read in the column `a` of the table `c`, as text. NULL unless all its leaves agree.
(SELECT CASE WHEN count(p.attmissingval) = count(*)
              AND count(DISTINCT p.attmissingval::text COLLATE "C") = 1
             THEN min(array_to_string(p.attmissingval, '')) END
 FROM relations leaf CROSS JOIN LATERAL (
     SELECT attmissingval FROM pg_attribute WHERE attrelid = leaf.oid AND attname = a.attname OFFSET 0) p
 WHERE leaf.relkind <> 'p')
