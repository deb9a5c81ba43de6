"""Find what an item depends on, record it, and judge the record later."""
