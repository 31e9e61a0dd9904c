#!/bin/sh
# install_with_conda.sh FOLDER: builds into a new environment there, with conda-forge's compilers and
# libraries. It needs micromamba, mamba or conda, and no root.
set -eu
prefix=$(realpath -m "${1:?Usage: $0 FOLDER}")
cd "$(dirname "$0")/.."
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "This needs micromamba, mamba or conda on the PATH." >&2
  exit 1
}
# GNU's OpenMP: under LLVM's, which conda-forge's OpenMP build of OpenBLAS brings, a forked child hangs.
if [ ! -d "$prefix/conda-meta" ]; then
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "python=$(cat .python-version)" pip cxx-compiler patch gflags glog hdf5 libboost-devel \
    libprotobuf lmdb zlib 'onednn=3.*=omp*' openblas '_openmp_mutex=*=*_gnu'
fi
export CMAKE_PREFIX_PATH="$prefix"
# A compiler needs up to 2 GB.
export CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
"$conda" run --prefix "$prefix" python -m pip install .
echo "Installed. Activate $prefix, or put $prefix/bin on the PATH."
