# conda-forge's libraries ask for a newer libstdc++ than a host process, such as Python, may have loaded already.
# They are pointed at libboxkiln_cxx.so instead. It has the name of every version, and the one function that they
# would miss; the loader finds all else in the process's own libstdc++.
set(versions "CXXABI_1.3 {};\nGLIBCXX_3.4 {};\n")
foreach(minor RANGE 1 40)
  string(APPEND versions "GLIBCXX_3.4.${minor} {};\n")
  if(NOT minor EQUAL 15)
    string(APPEND versions "CXXABI_1.3.${minor} {};\n")
  endif()
endforeach()
string(APPEND versions "CXXABI_1.3.15 { global: __cxa_call_terminate; local: *; };\n")
file(CONFIGURE OUTPUT cxx_runtime.map CONTENT "${versions}")

add_library(boxkiln_cxx SHARED cmake/cxx_runtime.cpp)
target_link_options(boxkiln_cxx PRIVATE "LINKER:--version-script,${PROJECT_BINARY_DIR}/cxx_runtime.map")

# This copy is found before the environment's, so that the build's Python package also works in any Python.
find_program(BOXKILN_PATCHELF patchelf REQUIRED)
set(onednn "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libdnnl.so.3")
add_custom_command(
  OUTPUT "${onednn}"
  COMMAND "${BOXKILN_PATCHELF}" --replace-needed libstdc++.so.6 libboxkiln_cxx.so --output "${onednn}"
          "${BOXKILN_ONEDNN}"
  DEPENDS "${BOXKILN_ONEDNN}"
  VERBATIM)
add_custom_target(boxkiln_onednn DEPENDS "${onednn}" boxkiln_cxx)
add_dependencies(boxkiln_cpu boxkiln_onednn)
