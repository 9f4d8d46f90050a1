uint64 time_ns
float64[22] requested
float64[22] sent
float64[22] measured
