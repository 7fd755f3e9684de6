-- Run by psql when the database is first made.

-- Newer minor releases load only the output plugins on this list. Older ones do not have the setting.
SELECT 'ALTER SYSTEM SET output_plugin_libraries = pgoutput, pglogical_output'
FROM pg_settings WHERE name = 'output_plugin_libraries' \gexec

CREATE EXTENSION pglogical;

CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text NOT NULL,
    total numeric(10, 2) NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO orders (customer, total) VALUES ('Ada', 19.99), ('Edsger', 5.00);
