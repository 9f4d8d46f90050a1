uint64 time_ns
string pilot
