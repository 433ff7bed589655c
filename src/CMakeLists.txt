add_library(burnish_internal INTERFACE)
target_include_directories(burnish_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(burnish_internal INTERFACE PkgConfig::fmt Threads::Threads)

burnish_sources(hot_sources kernels)
add_library(burnish_kernels OBJECT ${hot_sources})
target_compile_options(burnish_kernels PRIVATE $<$<CONFIG:Release>:-O2> -ffp-contract=fast)
target_link_libraries(burnish_kernels PRIVATE burnish_internal PkgConfig::highway)
burnish_unite(burnish_kernels)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/burnish/schema.pb)
add_custom_command(OUTPUT ${schema}.cc ${schema}.h DEPENDS onnx/schema.proto
                   COMMAND ${PROTOC} --proto_path=burnish=${CMAKE_CURRENT_SOURCE_DIR}/onnx
                           --cpp_out=${CMAKE_CURRENT_BINARY_DIR} burnish/schema.proto)
set_source_files_properties(${schema}.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

burnish_sources(sources base options graph onnx lower autodiff passes runtime cpu engine edit train api quantization data report tasks
                recipe)
list(FILTER sources EXCLUDE REGEX "/data/image/heif/module\\.cc$")
add_library(burnish SHARED ${sources} ${schema}.cc)
target_include_directories(burnish PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_library(burnish::burnish ALIAS burnish)
# The public structs gain fields from one minor version to the next.
set_target_properties(burnish PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_precompile_headers(burnish PRIVATE ${BURNISH_COMMON_HEADERS})
# Loops over pixels, which every sample of every epoch passes through, and over matrices.
set(hot_loops data/image/resize.cc data/image/depth.cc data/image/input_format.cc tasks/head/pooled_features.cc
              tasks/head/matrix.cc tasks/head/logistic.cc train/losses/detection/assignment.cc data/annotated/collage.cc
              data/annotated/class_map.cc tasks/segment/decoding.cc quantization/distribution.cc quantization/patches.cc
              quantization/rounding.cc)
set_source_files_properties(${hot_loops} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3> SKIP_PRECOMPILE_HEADERS ON)
burnish_unite(burnish)
target_compile_features(burnish PUBLIC cxx_std_20)
target_include_directories(burnish PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(burnish PRIVATE burnish_internal burnish_kernels PkgConfig::protobuf PkgConfig::highway
                                      PkgConfig::formats PkgConfig::pcre2 ${CSV_LIBRARY} resolv ${CMAKE_DL_LIBS})
target_link_options(burnish PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                                    LINKER:-Bsymbolic-functions)
