# The CUDA compiler and libraries, from NVIDIA's wheels (engine/native_requirements.py).
folder_in_wheel(nvcc_folder nvidia-cuda-nvcc nvcc)
folder_in_wheel(cuda_libraries nvidia-cublas libcublas.so.13)
folder_in_wheel(cudnn_libraries nvidia-cudnn-cu13 libcudnn.so.9)
if(NOT nvcc_folder OR NOT cuda_libraries OR NOT cudnn_libraries)
  message(FATAL_ERROR "NVIDIA's wheels are missing. Build with: C2DAN_CUDA=1 pip install .")
endif()
set(CMAKE_CUDA_COMPILER ${nvcc_folder}/nvcc)
# Machine code for Ampere, Ada and Hopper; the driver compiles for other GPUs from Turing on.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90a-real)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_FLAGS_INIT "--extended-lambda --expt-relaxed-constexpr --compress-mode=size -L${cuda_libraries}")
enable_language(CUDA)
target_include_directories(caffe_dependencies SYSTEM INTERFACE ${cuda_libraries}/../include
  ${cudnn_libraries}/../include)
target_link_libraries(caffe_dependencies INTERFACE ${cudnn_libraries}/libcudnn.so.9
  ${cuda_libraries}/libcublas.so.13 ${cuda_libraries}/libcurand.so.10 ${cuda_libraries}/libcudart.so.13)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
