"""What commands do: take a sweep in, steer it and follow it."""
