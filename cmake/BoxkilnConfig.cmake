# Defines the target Boxkiln::boxkiln.
get_filename_component(_boxkiln_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(Boxkiln_INCLUDE_DIR "${_boxkiln_root}/include")
if(NOT TARGET Boxkiln::boxkiln)
  add_library(Boxkiln::boxkiln SHARED IMPORTED)
  set_target_properties(
    Boxkiln::boxkiln
    PROPERTIES IMPORTED_LOCATION "${_boxkiln_root}/lib/libboxkiln.so"
               IMPORTED_SONAME libboxkiln.so
               INTERFACE_INCLUDE_DIRECTORIES "${Boxkiln_INCLUDE_DIR}"
               INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()
unset(_boxkiln_root)
