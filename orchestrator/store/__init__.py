"""The SQL state: tables, queries and migrations."""
