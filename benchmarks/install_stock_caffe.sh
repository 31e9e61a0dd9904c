#!/bin/sh
# Installs conda-forge's stock Caffe 1.0 into the folder given, with micromamba.
# It was linked against an OpenCV that it does not depend on, so that comes separately.
set -eu
[ ! -x "$1/bin/caffe" ] || exit 0
mkdir -p "$(dirname "$1")"
folder=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
micromamba create --quiet --yes --prefix "$folder-opencv" -c conda-forge --no-deps libopencv=4.2.0=py38_7
micromamba create --quiet --yes --prefix "$folder" -c conda-forge caffe=1.0=py36hcdb3f7f_210
for part in core imgproc imgcodecs; do
  ln -sf "$folder-opencv/lib/libopencv_$part.so.4.2" "$folder/lib/"
done
