WITH tables AS (SELECT name, sql FROM sqlite_schema WHERE type IN ('table', 'view') AND lower(name) IN WORDS)
SELECT 'visible' AS kind, 'main' AS space, name, '' AS col, '' AS detail, 0 AS place FROM tables
UNION ALL SELECT 'replaces', 'main', name, '', '', 0 FROM tables WHERE sql LIKE '%ON%CONFLICT%REPLACE%'
UNION ALL SELECT 'column', 'main', t.name, c.name, '', cid FROM tables t, pragma_table_info(t.name) c
UNION ALL SELECT 'key', 'main', t.name, c.name, '', 0 FROM tables t, pragma_table_info(t.name) c WHERE pk
UNION ALL SELECT 'key', 'main', t.name, c.name, i.name, 0
  FROM tables t, pragma_index_list(t.name) i, pragma_index_info(i.name) c WHERE i."unique" AND origin <> 'pk'
UNION ALL SELECT 'partial', 'main', t.name, '', i.name, 0 FROM tables t, pragma_index_list(t.name) i WHERE partial
UNION ALL SELECT 'generated', 'main', t.name, c.name, '', 0 FROM tables t, pragma_table_xinfo(t.name) c WHERE hidden > 1
UNION ALL SELECT 'repeating', 'main', t.name, c.name, '', 0 FROM tables t, pragma_table_info(t.name) c
  WHERE upper(dflt_value) <> 'NULL' AND dflt_value NOT LIKE '%randomblob(%' AND dflt_value NOT LIKE 'random()'
UNION ALL SELECT 'reference', 'main', t.name, f."from", f."table", 0 FROM tables t, pragma_foreign_key_list(t.name) f
ORDER BY place
