"""PostgreSQL's text and binary forms. A `print_*` function gives the server's own text for binary."""
