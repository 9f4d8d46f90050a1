<?xml version="1.0"?>
<!--
  An xArm6 with a right LEAP Hand v1, without meshes.
  Joint origins, limits and masses are the makers' figures: UFACTORY's xarm_ros (with the tighter limits of serial
  series 1305 and later) and the LEAP Hand model in dex-urdf. Each link is one box of uniform density.
  A cylinder stands for a capsule: a rounded fingertip, longer by its radius at each end.
-->
<robot name="xarm6_leap_right">
  <link name="link_base">
    <inertial><origin xyz="0 0 0.075"/><mass value="2.7"/><inertia ixx="0.00863" iyy="0.00863" izz="0.00714" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.075"/><geometry><box size="0.126 0.126 0.15"/></geometry></collision>
  </link>
  <joint name="joint1" type="revolute">
    <parent link="link_base"/><child link="link1"/><origin xyz="0 0 0.267" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283185" upper="6.283185" effort="50" velocity="3.14"/>
  </joint>
  <link name="link1">
    <inertial><origin xyz="0 0.0045 -0.0345"/><mass value="2.381"/><inertia ixx="0.00854" iyy="0.00744" izz="0.00491" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0.0045 -0.0345"/><geometry><box size="0.098 0.123 0.167"/></geometry></collision>
  </link>
  <joint name="joint2" type="revolute">
    <parent link="link1"/><child link="link2"/><origin xyz="0 0 0" rpy="-1.57079633 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.042035" upper="2.024581" effort="50" velocity="3.14"/>
  </joint>
  <link name="link2">
    <inertial><origin xyz="0.025 -0.14 0.022"/><mass value="2.268"/><inertia ixx="0.0349" iyy="0.0119" izz="0.031" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.025 -0.14 0.022"/><geometry><box size="0.146 0.378 0.204"/></geometry></collision>
  </link>
  <joint name="joint3" type="revolute">
    <parent link="link2"/><child link="link3"/><origin xyz="0.0535 -0.2845 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.822271" upper="0.174532" effort="32" velocity="3.14"/>
  </joint>
  <link name="link3">
    <inertial><origin xyz="0.039 0.0585 0.032"/><mass value="1.875"/><inertia ixx="0.0104" iyy="0.00812" izz="0.0111" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.039 0.0585 0.032"/><geometry><box size="0.168 0.207 0.154"/></geometry></collision>
  </link>
  <joint name="joint4" type="revolute">
    <parent link="link3"/><child link="link4"/><origin xyz="0.0775 0.3425 0" rpy="-1.57079633 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283185" upper="6.283185" effort="32" velocity="3.14"/>
  </joint>
  <link name="link4">
    <inertial><origin xyz="0 0.0205 -0.0715"/><mass value="1.319"/><inertia ixx="0.00725" iyy="0.00626" izz="0.00278" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0.0205 -0.0715"/><geometry><box size="0.09 0.131 0.221"/></geometry></collision>
  </link>
  <joint name="joint5" type="revolute">
    <parent link="link4"/><child link="link5"/><origin xyz="0 0 0" rpy="1.57079633 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.692969" upper="3.141592" effort="32" velocity="3.14"/>
  </joint>
  <link name="link5">
    <inertial><origin xyz="0.038 0.014 0.011"/><mass value="1.339"/><inertia ixx="0.00237" iyy="0.00376" izz="0.0039" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.038 0.014 0.011"/><geometry><box size="0.154 0.106 0.1"/></geometry></collision>
  </link>
  <joint name="joint6" type="revolute">
    <parent link="link5"/><child link="link6"/><origin xyz="0.076 0.097 0" rpy="-1.57079633 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-6.283185" upper="6.283185" effort="20" velocity="3.14"/>
  </joint>
  <link name="link6">
    <inertial><origin xyz="0 -0.0075 -0.0165"/><mass value="0.17"/><inertia ixx="0.000138" iyy="0.000102" izz="0.000209" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 -0.0075 -0.0165"/><geometry><box size="0.078 0.093 0.033"/></geometry></collision>
  </link>

  <!-- The hand. A rig file's `mount` replaces this joint. Fingers point along +x and close towards -z. -->
  <joint name="mount" type="fixed">
    <parent link="link6"/><child link="palm_lower"/><origin xyz="0.06 -0.04 0.01" rpy="3.14159265 0 0"/>
  </joint>
  <link name="palm_lower">
    <inertial><origin xyz="-0.049 -0.035 -0.0115"/><mass value="0.237"/><inertia ixx="0.000336" iyy="0.000247" izz="0.000499" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.049 -0.035 -0.0115"/><geometry><box size="0.102 0.122 0.046"/></geometry></collision>
  </link>

  <!-- The index finger -->
  <joint name="1" type="revolute">
    <parent link="palm_lower"/><child link="mcp_joint"/><origin xyz="-0.0071 0.023 -0.0187" rpy="1.57079633 1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.314" upper="2.23" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="mcp_joint">
    <inertial><origin xyz="-0.027 0.042 0.015"/><mass value="0.044"/><inertia ixx="7.33e-06" iyy="4.34e-06" izz="8.74e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.027 0.042 0.015"/><geometry><box size="0.028 0.04 0.02"/></geometry></collision>
  </link>
  <joint name="0" type="revolute">
    <parent link="mcp_joint"/><child link="pip"/><origin xyz="-0.0122 0.0381 0.0145" rpy="-1.57079633 0 1.57079633"/>
    <axis xyz="0 0 -1"/><limit lower="-1.047" upper="1.047" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="pip">
    <inertial><origin xyz="0.0075 0 -0.011"/><mass value="0.032"/><inertia ixx="3.09e-06" iyy="4.37e-06" izz="4.89e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 0 -0.011"/><geometry><box size="0.034 0.026 0.022"/></geometry></collision>
  </link>
  <joint name="2" type="revolute">
    <parent link="pip"/><child link="dip"/><origin xyz="0.015 0.0143 -0.013" rpy="1.57079633 -1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.506" upper="1.885" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="dip">
    <inertial><origin xyz="0.0075 -0.035 0.015"/><mass value="0.037"/><inertia ixx="3.58e-06" iyy="5.65e-06" izz="5.06e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 -0.035 0.015"/><geometry><box size="0.034 0.022 0.026"/></geometry></collision>
  </link>
  <joint name="3" type="revolute">
    <parent link="dip"/><child link="fingertip"/><origin xyz="0 -0.0361 0.0002" rpy="0 0 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.366" upper="2.042" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="fingertip">
    <inertial><origin xyz="-0.001 -0.0295 0.0145"/><mass value="0.016"/><inertia ixx="2.05e-06" iyy="1.36e-06" izz="1.87e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.001 -0.0295 0.0145" rpy="1.57079633 0 0"/><geometry><cylinder radius="0.012" length="0.016"/></geometry></collision>
  </link>
  <joint name="index_tip" type="fixed">
    <parent link="fingertip"/><child link="index_tip_head"/><origin xyz="0 -0.048 0.015" rpy="0 0 0"/>
  </joint>
  <link name="index_tip_head"/>

  <!-- The middle finger -->
  <joint name="5" type="revolute">
    <parent link="palm_lower"/><child link="mcp_joint_2"/><origin xyz="-0.0071 -0.0224 -0.0187" rpy="1.57079633 1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.314" upper="2.23" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="mcp_joint_2">
    <inertial><origin xyz="-0.027 0.042 0.015"/><mass value="0.044"/><inertia ixx="7.33e-06" iyy="4.34e-06" izz="8.74e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.027 0.042 0.015"/><geometry><box size="0.028 0.04 0.02"/></geometry></collision>
  </link>
  <joint name="4" type="revolute">
    <parent link="mcp_joint_2"/><child link="pip_2"/><origin xyz="-0.0122 0.0381 0.0145" rpy="-1.57079633 0 1.57079633"/>
    <axis xyz="0 0 -1"/><limit lower="-1.047" upper="1.047" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="pip_2">
    <inertial><origin xyz="0.0075 0 -0.011"/><mass value="0.032"/><inertia ixx="3.09e-06" iyy="4.37e-06" izz="4.89e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 0 -0.011"/><geometry><box size="0.034 0.026 0.022"/></geometry></collision>
  </link>
  <joint name="6" type="revolute">
    <parent link="pip_2"/><child link="dip_2"/><origin xyz="0.015 0.0143 -0.013" rpy="1.57079633 -1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.506" upper="1.885" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="dip_2">
    <inertial><origin xyz="0.0075 -0.035 0.015"/><mass value="0.037"/><inertia ixx="3.58e-06" iyy="5.65e-06" izz="5.06e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 -0.035 0.015"/><geometry><box size="0.034 0.022 0.026"/></geometry></collision>
  </link>
  <joint name="7" type="revolute">
    <parent link="dip_2"/><child link="fingertip_2"/><origin xyz="0 -0.0361 0.0002" rpy="0 0 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.366" upper="2.042" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="fingertip_2">
    <inertial><origin xyz="-0.001 -0.0295 0.0145"/><mass value="0.016"/><inertia ixx="2.05e-06" iyy="1.36e-06" izz="1.87e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.001 -0.0295 0.0145" rpy="1.57079633 0 0"/><geometry><cylinder radius="0.012" length="0.016"/></geometry></collision>
  </link>
  <joint name="middle_tip" type="fixed">
    <parent link="fingertip_2"/><child link="middle_tip_head"/><origin xyz="0 -0.048 0.015" rpy="0 0 0"/>
  </joint>
  <link name="middle_tip_head"/>

  <!-- The ring finger -->
  <joint name="9" type="revolute">
    <parent link="palm_lower"/><child link="mcp_joint_3"/><origin xyz="-0.0071 -0.0678 -0.0187" rpy="1.57079633 1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.314" upper="2.23" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="mcp_joint_3">
    <inertial><origin xyz="-0.027 0.042 0.015"/><mass value="0.044"/><inertia ixx="7.33e-06" iyy="4.34e-06" izz="8.74e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.027 0.042 0.015"/><geometry><box size="0.028 0.04 0.02"/></geometry></collision>
  </link>
  <joint name="8" type="revolute">
    <parent link="mcp_joint_3"/><child link="pip_3"/><origin xyz="-0.0122 0.0381 0.0145" rpy="-1.57079633 0 1.57079633"/>
    <axis xyz="0 0 -1"/><limit lower="-1.047" upper="1.047" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="pip_3">
    <inertial><origin xyz="0.0075 0 -0.011"/><mass value="0.032"/><inertia ixx="3.09e-06" iyy="4.37e-06" izz="4.89e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 0 -0.011"/><geometry><box size="0.034 0.026 0.022"/></geometry></collision>
  </link>
  <joint name="10" type="revolute">
    <parent link="pip_3"/><child link="dip_3"/><origin xyz="0.015 0.0143 -0.013" rpy="1.57079633 -1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.506" upper="1.885" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="dip_3">
    <inertial><origin xyz="0.0075 -0.035 0.015"/><mass value="0.037"/><inertia ixx="3.58e-06" iyy="5.65e-06" izz="5.06e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 -0.035 0.015"/><geometry><box size="0.034 0.022 0.026"/></geometry></collision>
  </link>
  <joint name="11" type="revolute">
    <parent link="dip_3"/><child link="fingertip_3"/><origin xyz="0 -0.0361 0.0002" rpy="0 0 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.366" upper="2.042" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="fingertip_3">
    <inertial><origin xyz="-0.001 -0.0295 0.0145"/><mass value="0.016"/><inertia ixx="2.05e-06" iyy="1.36e-06" izz="1.87e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.001 -0.0295 0.0145" rpy="1.57079633 0 0"/><geometry><cylinder radius="0.012" length="0.016"/></geometry></collision>
  </link>
  <joint name="ring_tip" type="fixed">
    <parent link="fingertip_3"/><child link="ring_tip_head"/><origin xyz="0 -0.048 0.015" rpy="0 0 0"/>
  </joint>
  <link name="ring_tip_head"/>

  <!-- The thumb -->
  <joint name="12" type="revolute">
    <parent link="palm_lower"/><child link="thumb_temp_base"/><origin xyz="-0.0693 -0.0012 -0.0216" rpy="0 1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.349" upper="2.094" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="thumb_temp_base">
    <inertial><origin xyz="0.0075 0 -0.011"/><mass value="0.032"/><inertia ixx="3.09e-06" iyy="4.37e-06" izz="4.89e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.0075 0 -0.011"/><geometry><box size="0.034 0.026 0.022"/></geometry></collision>
  </link>
  <joint name="13" type="revolute">
    <parent link="thumb_temp_base"/><child link="thumb_pip"/><origin xyz="0 0.0143 -0.013" rpy="1.57079633 -1.57079633 0"/>
    <axis xyz="0 0 -1"/><limit lower="-0.47" upper="2.443" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="thumb_pip">
    <inertial><origin xyz="0 0 -0.005"/><mass value="0.003"/><inertia ixx="1.25e-07" iyy="5e-08" izz="1.25e-07" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 -0.005"/><geometry><box size="0.01 0.02 0.01"/></geometry></collision>
  </link>
  <joint name="14" type="revolute">
    <parent link="thumb_pip"/><child link="thumb_dip"/><origin xyz="0 0.0145 -0.017" rpy="-1.57079633 0 0"/>
    <axis xyz="0 0 -1"/><limit lower="-1.2" upper="1.9" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="thumb_dip">
    <inertial><origin xyz="0 0.0105 -0.014"/><mass value="0.038"/><inertia ixx="6.89e-06" iyy="3.09e-06" izz="6.33e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0.0105 -0.014"/><geometry><box size="0.02 0.04 0.024"/></geometry></collision>
  </link>
  <joint name="15" type="revolute">
    <parent link="thumb_dip"/><child link="thumb_fingertip"/><origin xyz="0 0.0466 0.0002" rpy="0 0 3.14159265"/>
    <axis xyz="0 0 -1"/><limit lower="-1.34" upper="1.88" effort="0.95" velocity="8.48"/>
  </joint>
  <link name="thumb_fingertip">
    <inertial><origin xyz="-0.001 -0.0415 -0.0145"/><mass value="0.049"/><inertia ixx="6.28e-06" iyy="4.15e-06" izz="5.72e-06" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="-0.001 -0.0415 -0.0145" rpy="1.57079633 0 0"/><geometry><cylinder radius="0.012" length="0.016"/></geometry></collision>
  </link>
  <joint name="thumb_tip" type="fixed">
    <parent link="thumb_fingertip"/><child link="thumb_tip_head"/><origin xyz="0 -0.06 -0.015" rpy="0 0 0"/>
  </joint>
  <link name="thumb_tip_head"/>
</robot>
