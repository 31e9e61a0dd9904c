# Finds what Caffe links to, as the target caffe_dependencies, and says where each came from.
add_library(caffe_dependencies INTERFACE)
set(missing "")

# need(<what to install> [HEADER h] [LIBRARY name...] [HINTS folder...])
function(need package)
  cmake_parse_arguments(arg "" "HEADER" "LIBRARY;HINTS" ${ARGN})
  set(where HINTS ${arg_HINTS} PATH_SUFFIXES hdf5/serial openblas-openmp openblas NO_CACHE)
  if(arg_HEADER)
    find_path(found_header ${arg_HEADER} ${where})
    if(NOT found_header)
      set(missing ${missing} ${package} PARENT_SCOPE)
      return()
    endif()
    target_include_directories(caffe_dependencies SYSTEM INTERFACE ${found_header})
  endif()
  if(arg_LIBRARY)
    find_library(found_library NAMES ${arg_LIBRARY} ${where})
    if(NOT found_library)
      set(missing ${missing} ${package} PARENT_SCOPE)
      return()
    endif()
    message(STATUS "Using ${found_library}")
    target_link_libraries(caffe_dependencies INTERFACE ${found_library})
  endif()
endfunction()

# The folder of a file that a Python package installed, or "" without that package.
function(folder_in_wheel result package file)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.metadata as m
print(next(f for f in m.files('${package}') if f.name == '${file}').locate().resolve().parent)"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

need(libboost-filesystem-dev HEADER boost/filesystem.hpp LIBRARY boost_filesystem)
need(libboost-thread-dev HEADER boost/thread.hpp LIBRARY boost_thread)
need(libgflags-dev HEADER gflags/gflags.h LIBRARY gflags)
need(libgoogle-glog-dev HEADER glog/logging.h LIBRARY glog)
need(libhdf5-dev HEADER hdf5.h LIBRARY hdf5_serial hdf5)
need(libhdf5-dev LIBRARY hdf5_serial_hl hdf5_hl)
need(liblmdb-dev HEADER lmdb.h LIBRARY lmdb)
# The OpenMP build shares our threads; the pthread build would fight them for the cores.
need(libopenblas-openmp-dev HEADER cblas.h LIBRARY openblaso openblas)
find_package(Protobuf CONFIG QUIET)  # From release 22 on, it brings Abseil along.
if(Protobuf_FOUND)
  target_link_libraries(caffe_dependencies INTERFACE protobuf::libprotobuf)
else()
  need(libprotobuf-dev HEADER google/protobuf/message.h LIBRARY protobuf)
endif()

# oneDNN 3 comes from the system, or else from Intel's wheel (engine/native_requirements.py).
folder_in_wheel(onednn_headers onednn-devel-cpu-gomp dnnl.hpp)
folder_in_wheel(onednn_library onednn-cpu-gomp libdnnl.so)
need(libdnnl-dev HEADER oneapi/dnnl/dnnl_common.hpp LIBRARY dnnl HINTS ${onednn_headers} ${onednn_library})

find_program(PROTOC protoc)
find_program(PATCH patch)
if(NOT PROTOC)
  list(APPEND missing protobuf-compiler)
endif()
if(NOT PATCH)
  list(APPEND missing patch)
endif()
if(NOT Python_Development.Module_FOUND)
  list(APPEND missing python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}-dev)
endif()
if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "System packages are missing. On Debian or Ubuntu:\n  sudo apt-get install ${missing}\n"
    "Without root, on other systems, and on Arm before Debian 13, run engine/install_with_conda.sh.")
endif()

find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(caffe_dependencies INTERFACE OpenMP::OpenMP_CXX)
