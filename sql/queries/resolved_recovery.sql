SELECT $scale(t.$quantity::FLOAT) AS truth, $scale(f.${quantity}_mean) AS mean,
    $scale(f.${quantity}_p025) AS p025, $scale(f.${quantity}_p16) AS p16,
    $scale(f.${quantity}_p84) AS p84, $scale(f.${quantity}_p975) AS p975
FROM fits AS f
JOIN truth AS t ON t.release = f.release AND t.source_id = f.source_id
WHERE f.release = $release AND f.config = $config AND f.status IN ('ok', 'poor_fit')
ORDER BY f.source_id
