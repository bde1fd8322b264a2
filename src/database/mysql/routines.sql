UNION ALL SELECT
    IF(routine_type = 'FUNCTION' AND sql_data_access <> 'MODIFIES SQL DATA' AND (is_deterministic = 'YES' OR sql_data_access <> 'CONTAINS SQL'),
       'harmless', 'routine'),
    routine_schema, routine_name, '', '', 0
  FROM information_schema.routines WHERE LOWER(routine_name) IN WORDS
