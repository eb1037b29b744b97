set(BOXKILN_ENV "${PROJECT_SOURCE_DIR}/.env" CACHE PATH "The environment made from environment.yml")
file(REAL_PATH "${BOXKILN_ENV}" BOXKILN_ENV)
list(PREPEND CMAKE_PREFIX_PATH "${BOXKILN_ENV}")

find_package(Threads REQUIRED)
# The OpenMP runtime that will be loaded is the environment's, and CMake warns if another is linked.
find_library(OpenMP_gomp_LIBRARY gomp PATHS "${BOXKILN_ENV}/lib" NO_DEFAULT_PATH)

# fmt (in base/text.cpp), nlohmann_json, CLI11 and xxHash are used from their headers alone.
add_library(boxkiln_headers INTERFACE)
target_include_directories(boxkiln_headers SYSTEM INTERFACE "${BOXKILN_ENV}/include")
# The environment's libraries need its C++ runtime, which may be newer than the compiler's.
target_link_directories(boxkiln_headers INTERFACE "${BOXKILN_ENV}/lib")
target_link_options(boxkiln_headers INTERFACE "LINKER:-rpath-link,${BOXKILN_ENV}/lib")
