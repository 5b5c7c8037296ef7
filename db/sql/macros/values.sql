CREATE MACRO _same_scalar(a, b, kind) AS coalesce(CASE
    WHEN json_type(a) IN ('BIGINT', 'UBIGINT', 'DOUBLE')
        AND json_type(b) IN ('BIGINT', 'UBIGINT', 'DOUBLE')
        THEN abs(TRY_CAST(a AS DOUBLE) - TRY_CAST(b AS DOUBLE)) <= 0.005 + 1e-9
    WHEN json_type(a) <> 'VARCHAR' OR json_type(b) <> 'VARCHAR' THEN json(a) = json(b)
    WHEN kind = 'datetime' THEN date_trunc('minute', TRY_CAST((a ->> '$') AS TIMESTAMP))
        = date_trunc('minute', TRY_CAST((b ->> '$') AS TIMESTAMP))
    WHEN kind = 'time' THEN left(TRY_CAST((a ->> '$') AS TIME)::VARCHAR, 5)
        = left(TRY_CAST((b ->> '$') AS TIME)::VARCHAR, 5)
    ELSE trim((a ->> '$'), E' \t\r\n') = trim((b ->> '$'), E' \t\r\n') END, false);

-- Whether two JSON values are the same extracted value: numbers within 0.005, text trimmed and
-- case-sensitive, lists item by item in order. With the kind 'time' or 'datetime', to the minute.
CREATE MACRO same_value(a, b, kind) AS CASE
    WHEN a IS NULL OR b IS NULL THEN NULL
    WHEN json_type(a) = 'ARRAY' AND json_type(b) = 'ARRAY' THEN NOT list_contains(list_transform(
        list_zip(json_extract(a, '$[*]'), json_extract(b, '$[*]')),
        lambda _pair: _same_scalar(_pair[1], _pair[2], kind)), false)
    ELSE _same_scalar(a, b, kind) END;
