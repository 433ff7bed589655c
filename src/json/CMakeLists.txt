burnish_sources(sources .)
add_library(burnish_json STATIC ${sources})
target_link_libraries(burnish_json PUBLIC burnish burnish_internal PRIVATE PkgConfig::json)
# Nothing here is hot, and the JSON library compiles several times sooner so.
target_compile_options(burnish_json PRIVATE -O0)
