# Only headers are needed: NVIDIA's libraries are loaded at run time, and NVRTC compiles the kernels.
set(toolkits $ENV{CUDA_HOME} ${BOXKILN_ENV}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux /usr/local/cuda)
find_path(BOXKILN_CUDA_INCLUDE_DIR nvrtc.h HINTS ${toolkits} PATH_SUFFIXES include)
find_path(BOXKILN_CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${toolkits} PATH_SUFFIXES include)
find_path(BOXKILN_CUDA_LIBRARY_DIR libnvrtc.so.13 HINTS ${toolkits} PATH_SUFFIXES lib64 lib)
if(NOT BOXKILN_CUDA_INCLUDE_DIR OR NOT BOXKILN_CUDNN_INCLUDE_DIR OR NOT BOXKILN_CUDA_LIBRARY_DIR)
  message(STATUS "CUDA 13 with cuDNN 9 was not found, so the CUDA back end is left out")
  return()
endif()

boxkiln_sources(cuda_sources ${CMAKE_CURRENT_SOURCE_DIR})
list(FILTER cuda_sources EXCLUDE REGEX "/cuda/worker/")
add_library(boxkiln_cuda SHARED ${cuda_sources} $<TARGET_OBJECTS:boxkiln_build_id>)
target_link_libraries(boxkiln_cuda PUBLIC boxkiln PRIVATE Threads::Threads)
target_include_directories(boxkiln_cuda SYSTEM PUBLIC ${BOXKILN_CUDA_INCLUDE_DIR} ${BOXKILN_CUDNN_INCLUDE_DIR})
# Not every toolkit has nvJPEG, so its header comes from the environment, after the toolkit's own headers.
set_source_files_properties(libraries/hardware_jpeg.cpp PROPERTIES COMPILE_OPTIONS
                            "-idirafter;${BOXKILN_ENV}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include")
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cuh)
boxkiln_embed(boxkiln_cuda cuda_kernel_files ${kernel_files})

add_executable(boxkiln_compiler worker/main.cpp)
target_link_libraries(boxkiln_compiler PRIVATE boxkiln_cuda)
set_target_properties(boxkiln_compiler PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
