uint64 time_ns
uint32 board
float32[44] forces
