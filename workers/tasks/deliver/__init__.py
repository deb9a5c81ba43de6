"""Put bundles' outputs in place."""
