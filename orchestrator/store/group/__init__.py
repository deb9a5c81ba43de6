"""Feeds, history and the ledger of a service that watches a group."""
