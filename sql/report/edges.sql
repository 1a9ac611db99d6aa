SELECT edge, count(*) AS n_stars
FROM (SELECT unnest(edges || ['any']) AS edge FROM _with_edges($table) WHERE at_edge)
GROUP BY edge
ORDER BY n_stars DESC, edge
