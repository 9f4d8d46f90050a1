uint64 index
uint64 time_ns
bool repeated
float64[22] joints
float32[44] forces
rgbs_msgs/View[] views
================================================================================
MSG: rgbs_msgs/View
uint64 time_ns
float64[22] joints
float32[44] forces
rgbs_msgs/Blob[44] blobs
================================================================================
MSG: rgbs_msgs/Blob
float32 u
float32 v
float32 amplitude
float32 sigma
