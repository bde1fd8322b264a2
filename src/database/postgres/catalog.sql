WITH spaces AS (
  SELECT oid, nspname::text AS space FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), tables AS (
  SELECT c.oid, space, relname::text AS name FROM pg_class c JOIN spaces s ON s.oid = relnamespace WHERE lower(relname) IN WORDS
), columns AS (
  SELECT t.*, attname::text AS col, attnum FROM tables t JOIN pg_attribute ON attrelid = t.oid WHERE attnum > 0 AND NOT attisdropped
)
SELECT 'schema' AS kind, space, '' AS name, '' AS col, '' AS detail, 0 AS place FROM spaces
UNION ALL SELECT CASE WHEN pg_table_is_visible(oid) THEN 'visible' ELSE 'hidden' END, space, name, '', '', 0 FROM tables
UNION ALL SELECT 'column', space, name, col, '', attnum FROM columns
UNION ALL SELECT 'key', space, name, coalesce(col, ''), (SELECT relname::text FROM pg_class WHERE oid = indexrelid), 0
  FROM tables t JOIN pg_index ON indrelid = t.oid AND indisunique AND indpred IS NULL
  CROSS JOIN unnest(indkey[0:indnkeyatts - 1]) AS part (attnum) LEFT JOIN (SELECT oid, attnum, col FROM columns) c
  ON c.oid = t.oid AND c.attnum = part.attnum
UNION ALL SELECT 'generated', table_schema::text, table_name::text, column_name::text, '', 0
  FROM information_schema.columns WHERE lower(table_name) IN WORDS AND is_generated = 'ALWAYS'
UNION ALL SELECT 'repeating', table_schema::text, table_name::text, column_name::text, '', 0
  FROM information_schema.columns c WHERE lower(table_name) IN WORDS AND is_identity = 'NO' AND CASE
    WHEN coalesce(column_default, 'NULL') NOT LIKE 'NULL%' THEN column_default !~ '(nextval|random_uuid|uuid[a-z_]*v[147](mc)?)[(]'
    ELSE domain_name IS NOT NULL OR EXISTS (
      SELECT FROM pg_indexes i WHERE (i.schemaname, i.tablename) = (c.table_schema, c.table_name) AND indexdef LIKE '%NULLS NOT DISTINCT%')
  END
UNION ALL SELECT 'reference', space, name, col, (SELECT relname::text FROM pg_class WHERE oid = confrelid), 0
  FROM columns c JOIN pg_constraint ON conrelid = c.oid AND contype = 'f' AND conkey = ARRAY[attnum]
UNION ALL SELECT 'harmless', space, typname::text, '', '', 0
  FROM pg_type JOIN spaces s ON s.oid = typnamespace WHERE lower(typname) IN WORDS AND typrelid = 0
UNION ALL SELECT
    CASE WHEN provolatile = 'v' AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = p.oid AND deptype = 'e') THEN 'routine' ELSE 'harmless' END,
    space, proname::text, '', '', 0
  FROM pg_proc p JOIN spaces s ON s.oid = pronamespace WHERE lower(proname) IN WORDS
UNION ALL SELECT 'privileged', '', '', '', '', 0 FROM pg_settings WHERE context = 'superuser' AND lower(name) IN WORDS
ORDER BY place
