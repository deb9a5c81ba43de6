"""Items from CSV, JSON, xlsx, grids and Python values."""
