CREATE TABLE orders (
    id bigint PRIMARY KEY,
    customer_id integer,
    status text,
    amount numeric(12, 2),
    created_at timestamptz,
    token uuid,
    paid boolean,
    weight double precision,
    note text,
    attrs jsonb
);

-- An order follows from its id alone, so every run writes the same data.
CREATE FUNCTION orders_between(first bigint, last bigint) RETURNS SETOF orders LANGUAGE sql STABLE AS $$
    SELECT
        id,
        (id % 50000)::integer,
        CASE id % 4 WHEN 0 THEN 'new' WHEN 1 THEN 'paid' WHEN 2 THEN 'shipped' ELSE 'returned' END,
        (id % 100000 * 0.01)::numeric(12, 2),
        '2026-01-01T00:00Z'::timestamptz + interval '1000123 microseconds' * id,
        md5(id::text)::uuid,
        id % 3 = 0,
        (id / 7.0)::double precision,
        concat('note ', md5((-id)::text)),
        jsonb_build_object('sku', id % 1000, 'gift', id % 10 = 0)
    FROM generate_series(first, last) AS id
$$;
