SELECT 'schema' AS kind, CAST(schema_name AS BINARY) AS space, '' AS name, '' AS col, '' AS detail, 0 AS place
  FROM information_schema.schemata WHERE schema_name <> 'information_schema'
UNION ALL SELECT IF(table_schema = DATABASE(), 'visible', 'hidden'), table_schema, CAST(table_name AS BINARY), '', '', 0
  FROM information_schema.tables WHERE LOWER(table_name) IN WORDS
UNION ALL SELECT 'column', table_schema, table_name, CAST(column_name AS BINARY), '', ordinal_position
  FROM information_schema.columns WHERE LOWER(table_name) IN WORDS
UNION ALL SELECT 'numeric', table_schema, table_name, column_name, '', 0
  FROM information_schema.columns WHERE LOWER(table_name) IN WORDS AND numeric_precision IS NOT NULL
UNION ALL SELECT 'generated', table_schema, table_name, column_name, '', 0
  FROM information_schema.columns WHERE LOWER(table_name) IN WORDS AND extra LIKE '% GENERATED%'
UNION ALL SELECT 'repeating', table_schema, table_name, column_name, '', 0
  FROM information_schema.columns WHERE LOWER(table_name) IN WORDS AND extra NOT LIKE '%auto_increment%'
  AND IF(COALESCE(column_default, 'NULL') = 'NULL', is_nullable = 'NO', LOWER(column_default) NOT REGEXP '(uuid(_short)?|nextval)[(]')
UNION ALL SELECT 'key', table_schema, table_name, IF(sub_part < 32, '', COALESCE(column_name, '')), CAST(index_name AS BINARY), 0
  FROM information_schema.statistics WHERE LOWER(table_name) IN WORDS AND non_unique = 0
UNION ALL SELECT 'reference', table_schema, table_name, column_name, referenced_table_name, 0
  FROM information_schema.key_column_usage WHERE LOWER(table_name) IN WORDS AND referenced_table_name IS NOT NULL
ROUTINES
ORDER BY place
