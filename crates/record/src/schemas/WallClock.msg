uint64 time_ns
uint64 unix_ns
