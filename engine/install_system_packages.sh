#!/bin/sh
# Installs what the build needs on Debian or Ubuntu, and any packages named, if they are missing.
set -eu
packages="ca-certificates ccache g++ patch protobuf-compiler python3-dev python3-venv
  libboost-filesystem-dev libboost-thread-dev libgflags-dev libgoogle-glog-dev libhdf5-dev
  liblmdb-dev libopenblas-openmp-dev libprotobuf-dev $*"

command -v apt-get >/dev/null || exit 0  # On other systems, the build names what it lacks.
missing=""
for package in $packages; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages:$missing"
as_root=""
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# Debian 13 has a oneDNN that is new enough. Elsewhere on x86-64, the build takes Intel's wheel.
onednn=$(apt-cache policy libdnnl-dev | awk 'NR == 3 { print $2 }')
case $onednn in [0-9]*) if dpkg --compare-versions "$onednn" ge 3.2; then missing="$missing libdnnl-dev"; fi ;; esac
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
