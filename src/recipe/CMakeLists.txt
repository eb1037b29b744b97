file(GLOB presets CONFIGURE_DEPENDS presets/*.json)
boxkiln_embed(boxkiln recipe_presets ${presets})

file(GLOB label_sets CONFIGURE_DEPENDS labels/*.txt)
boxkiln_embed(boxkiln label_sets ${label_sets})

# Only its parser is linked, for Paddle's files.
find_library(YAML_LIBRARY libyaml.a REQUIRED)
target_link_libraries(boxkiln PRIVATE "${YAML_LIBRARY}")
