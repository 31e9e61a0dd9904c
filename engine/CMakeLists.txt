# libcaffe (upstream's sources, patched, and the engine's) and the Python package `caffe`.
set(engine ${CMAKE_CURRENT_SOURCE_DIR})
set(upstream ${CMAKE_BINARY_DIR}/caffe)
set(generated ${CMAKE_BINARY_DIR}/generated)

file(GLOB patches CONFIGURE_DEPENDS patches/*.patch)
set(protos ${engine}/engine.proto ${CAFFE_EXTRA_PROTOS})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fetch_caffe.py ${patches} ${protos})
execute_process(COMMAND ${Python_EXECUTABLE} ${engine}/fetch_caffe.py ${upstream} ${protos}
                COMMAND_ERROR_IS_FATAL ANY)

set(messages ${generated}/caffe/proto)
file(MAKE_DIRECTORY ${messages})
add_custom_command(
  OUTPUT ${messages}/caffe.pb.cc ${messages}/caffe.pb.h ${messages}/caffe.desc
  COMMAND ${PROTOC} -I ${upstream}/src/caffe/proto --cpp_out=${messages}
          --descriptor_set_out=${messages}/caffe.desc caffe.proto
  DEPENDS ${upstream}/src/caffe/proto/caffe.proto)

add_library(caffe_settings INTERFACE)
target_link_libraries(caffe_settings INTERFACE caffe_dependencies)
target_include_directories(caffe_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(caffe_settings SYSTEM INTERFACE ${upstream}/include ${generated})
target_compile_definitions(caffe_settings INTERFACE CAFFE_VERSION=1.0.0 USE_LMDB USE_HDF5
  GLOG_USE_GLOG_EXPORT BOOST_BIND_GLOBAL_PLACEHOLDERS $<$<NOT:$<BOOL:${C2DAN_CUDA}>>:CPU_ONLY>)
# Neither flag changes a result; both let loops with square roots and comparisons vectorise.
target_compile_options(caffe_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")

file(GLOB stock_sources ${upstream}/src/caffe/*.cpp ${upstream}/src/caffe/layers/*.cpp
     ${upstream}/src/caffe/solvers/*.cpp ${upstream}/src/caffe/util/*.cpp)
list(FILTER stock_sources EXCLUDE REGEX "/(data_layer|signal_handler)\\.cpp$")
if(C2DAN_CUDA)
  file(GLOB_RECURSE kernels ${upstream}/src/caffe/*.cu)
  list(FILTER kernels EXCLUDE REGEX "/(test_|cudnn_)[a-z0-9_]*\\.cu$")
  list(APPEND stock_sources ${kernels})
endif()
# Headers take most of the compile time, so upstream's files are compiled in batches.
add_library(caffe_stock OBJECT ${stock_sources} ${messages}/caffe.pb.cc)
set_target_properties(caffe_stock PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
file(GLOB clashing ${upstream}/src/caffe/layers/lstm_unit_layer.*)
set_source_files_properties(${clashing} ${messages}/caffe.pb.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(caffe_stock PRIVATE -w)
target_link_libraries(caffe_stock PRIVATE caffe_settings)

file(GLOB engine_sources CONFIGURE_DEPENDS base/*.cpp data/*.cpp fast/*.cpp hooks/*.cpp)
if(C2DAN_CUDA)
  file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp gpu/*.cu)
  list(APPEND engine_sources ${gpu_sources})
endif()
# Upstream's programs are functions here, which python/module.cpp calls.
foreach(tool caffe extract_features upgrade_net_proto_binary upgrade_net_proto_text upgrade_solver_proto_text)
  list(APPEND engine_sources ${upstream}/tools/${tool}.cpp)
  set_source_files_properties(${upstream}/tools/${tool}.cpp PROPERTIES COMPILE_DEFINITIONS main=${tool}_main)
endforeach()
add_library(caffe SHARED ${engine_sources})
target_link_libraries(caffe PUBLIC caffe_settings PRIVATE caffe_stock)
target_compile_options(caffe PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-sign-compare>")
target_link_options(caffe PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)

find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS python/*.cpp)
pybind11_add_module(_caffe NO_EXTRAS ${binding_sources})
# Default visibility, or the module would get its own copies of the layer and solver registries.
set_target_properties(_caffe PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET default)
target_compile_options(_caffe PRIVATE -O1 -Wno-attributes)
target_link_libraries(_caffe PRIVATE caffe)

# From site-packages/caffe: oneDNN's wheel installs into the environment's lib, NVIDIA's beside us.
set(rpath $ORIGIN $ORIGIN/../../.. $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/cudnn/lib)
if(EXISTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp)
  list(APPEND rpath /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp)
endif()
set_target_properties(caffe _caffe PROPERTIES INSTALL_RPATH "${rpath}")
install(TARGETS caffe _caffe LIBRARY DESTINATION caffe)
install(FILES ${messages}/caffe.desc DESTINATION caffe/proto)
install(FILES ${upstream}/LICENSE DESTINATION caffe)
install(DIRECTORY ${upstream}/python/caffe/ DESTINATION caffe
        PATTERN __init__.py EXCLUDE PATTERN _caffe.cpp EXCLUDE PATTERN test EXCLUDE)

install(FILES ${upstream}/python/draw_net.py ${upstream}/tools/extra/parse_log.py
              ${upstream}/tools/extra/extract_seconds.py DESTINATION caffe/scripts)

# Upstream's C++ tests, for `make conformance`.
file(GLOB stock_tests ${upstream}/src/caffe/test/test_*.cpp)
list(FILTER stock_tests EXCLUDE REGEX "/test_platform\\.cpp$")
add_executable(conformance EXCLUDE_FROM_ALL ${stock_tests} ${upstream}/src/gtest/gtest-all.cpp)
target_include_directories(conformance PRIVATE ${upstream}/src)
target_compile_options(conformance PRIVATE -w -O0)
target_compile_definitions(conformance PRIVATE GTEST_USE_OWN_TR1_TUPLE=0 GTEST_HAS_TR1_TUPLE=0)
target_link_libraries(conformance PRIVATE caffe)
set_target_properties(conformance PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
