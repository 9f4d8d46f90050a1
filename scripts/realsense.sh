# Source this to build with `--features realsense`. It fetches conda-forge's librealsense once, to $realsense.
realsense=${RGBS_CACHE:-$HOME/.cache/rgbs}/librealsense-2.56.5
[ -e "$realsense/lib/librealsense2.so" ] || micromamba create -y -q -p "$realsense" -c conda-forge librealsense=2.56.5 >&2
export PKG_CONFIG_PATH=$realsense/lib/pkgconfig LIBRARY_PATH=$realsense/lib
