boxkiln_sources(cli_sources ${CMAKE_CURRENT_SOURCE_DIR})
add_executable(boxkiln_cli ${cli_sources})
set_target_properties(boxkiln_cli PROPERTIES OUTPUT_NAME boxkiln)
target_link_libraries(boxkiln_cli PRIVATE boxkiln)
# Nothing here is hot, and CLI11 and nlohmann_json are slow to optimise.
target_compile_options(boxkiln_cli PRIVATE -Og)
file(GLOB scripts completion/boxkiln.*)
boxkiln_embed(boxkiln_cli completion_scripts ${scripts})
