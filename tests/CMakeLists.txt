find_package(GTest REQUIRED CONFIG)

boxkiln_sources(support_sources support)
if(BOXKILN_SANITIZER)
  list(FILTER support_sources EXCLUDE REGEX "/support/op_cases/")
endif()
add_library(boxkiln_test_support STATIC ${support_sources})
target_include_directories(boxkiln_test_support PUBLIC .)
target_link_libraries(boxkiln_test_support PUBLIC boxkiln GTest::gtest)
set_source_files_properties(support/corpus.cpp PROPERTIES COMPILE_DEFINITIONS
                            BOXKILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test code is not worth the optimiser's time. This level costs next to none, and halves the programs' size.
target_compile_options(boxkiln_test_support PUBLIC -Og)

add_library(boxkiln_test_main OBJECT main.cpp)
target_link_libraries(boxkiln_test_main PUBLIC GTest::gtest)

add_subdirectory(fuzz)

boxkiln_sources(test_sources ${CMAKE_CURRENT_SOURCE_DIR})
list(FILTER test_sources EXCLUDE REGEX "/tests/(support/|cuda/|compatibility/|fuzz/|main.cpp)")
if(BOXKILN_SANITIZER)
  list(FILTER test_sources INCLUDE REGEX "/tests/(${sanitized_tests})")
endif()
add_executable(boxkiln_tests ${test_sources})
target_link_libraries(boxkiln_tests PRIVATE boxkiln_test_support boxkiln_test_main)
if(BOXKILN_SANITIZER)
  return()
endif()
add_library(faulty_disk MODULE cli/faulty_disk.c)
target_link_libraries(faulty_disk PRIVATE ${CMAKE_DL_LIBS})
add_library(hide_toolkit MODULE cli/hide_toolkit.c)
add_library(fake_camera MODULE media/fake_camera.c)
add_library(ort_channel_norm MODULE oracles/ort_channel_norm.c)
target_compile_options(ort_channel_norm PRIVATE -Wno-unused-parameter)
target_link_libraries(ort_channel_norm PRIVATE boxkiln_headers m)
add_dependencies(boxkiln_tests boxkiln_cli channel_norm fake_camera hide_toolkit)
file(GLOB engine_fixtures CONFIGURE_DEPENDS engine/fixtures/*.engine)
boxkiln_embed(boxkiln_tests engine_fixtures ${engine_fixtures})

# Stand-ins for what users have written against earlier versions.
add_executable(program_v0_1 compatibility/program_v0_1.cpp)
target_link_libraries(program_v0_1 PRIVATE boxkiln)
target_compile_options(program_v0_1 PRIVATE -O0)
add_library(plugin_v1 MODULE compatibility/plugin_v1.c)

# These reach inside the CUDA module, to test its planning with no GPU.
boxkiln_sources(cuda_test_sources cuda)
if(TARGET boxkiln_cuda AND cuda_test_sources)
  add_executable(boxkiln_cuda_tests ${cuda_test_sources})
  add_dependencies(boxkiln_cuda_tests boxkiln_compiler)
  target_link_libraries(boxkiln_cuda_tests PRIVATE boxkiln_cuda boxkiln_test_support boxkiln_test_main)
endif()
