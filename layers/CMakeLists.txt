target_sources(caffe PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/cpu.cpp)
if(C2DAN_CUDA)
  target_sources(caffe PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/gpu.cu)
endif()
