CREATE OR REPLACE VIEW $view WITH (defer_binding = true) AS
(SELECT $columns LIMIT 0)$branches;
