SELECT $key AS config_key, false AS is_continuous, * EXCLUDE (av_span)
FROM (
    SELECT _inner_span(list(DISTINCT distance ORDER BY distance)) AS distance,
        _inner_span(list(DISTINCT av ORDER BY av)) AS av_span, [if(min(av) > 0, av_span[1], NULL), av_span[2]] AS av
    FROM $dust
), (
    SELECT _span(mini) AS mini, [_inner_span(list(DISTINCT loga ORDER BY loga))[1], NULL] AS loga, _span(logt) AS logt
    FROM $stars
)
