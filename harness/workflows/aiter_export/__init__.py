"""`harness export --format aiter`: write the winners of runs as the tables that aiter loads."""
