# Who uses what, for panels of your own. None of these needs a join, or is cut off by the series limit.
# The figures of each sweep are the metrics that they are made from.
groups:
  - name: htco-users
    rules:
      - record: user:htco_requested_cores:sum
        expr: sum without (sweep) (htco_requested_cores)
      - record: user:htco_used_cores:sum
        expr: sum without (sweep) (htco_used_cores)
      - record: user:htco_unused_cores:sum
        expr: sum without (sweep) (htco_unused_cores)
      - record: user:htco_requested_memory_bytes:sum
        expr: sum without (sweep) (htco_requested_memory_bytes)
      - record: user:htco_used_memory_bytes:sum
        expr: sum without (sweep) (htco_used_memory_bytes)
      - record: user:htco_unused_memory_bytes:sum
        expr: sum without (sweep) (htco_unused_memory_bytes)
      - record: user:htco_requested_gpus:sum
        expr: sum without (sweep) (htco_requested_gpus)
      - record: user:htco_used_gpus:sum
        expr: sum without (sweep) (htco_used_gpus)
      - record: user:htco_unused_gpus:sum
        expr: sum without (sweep) (htco_unused_gpus)
      - record: user:htco_read_bytes_per_second:sum
        expr: sum without (sweep) (htco_read_bytes_per_second)
      - record: user:htco_write_bytes_per_second:sum
        expr: sum without (sweep) (htco_write_bytes_per_second)

  # The share of their requests that a sweep's measured jobs use now.
  - name: htco-sweeps-use
    rules:
      - record: sweep:htco_used_cores:ratio
        expr: htco_used_cores / (htco_used_cores + htco_unused_cores)
      - record: sweep:htco_used_memory_bytes:ratio
        expr: htco_used_memory_bytes / (htco_used_memory_bytes + htco_unused_memory_bytes)
      - record: sweep:htco_used_gpus:ratio
        expr: htco_used_gpus / (htco_used_gpus + htco_unused_gpus)
