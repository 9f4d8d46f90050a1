uint64 arrived_ns
uint64 seed
uint64 run
uint64 observed_ns
uint64 period_ns
rgbs_msgs/Row[] rows
================================================================================
MSG: rgbs_msgs/Row
float64[22] joints
