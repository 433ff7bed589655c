find_package(GTest REQUIRED)

burnish_sources(support_sources support)
add_library(burnish_test_support STATIC ${support_sources})
target_include_directories(burnish_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(burnish_test_support PUBLIC burnish burnish_internal PkgConfig::highway GTest::gmock_main)
target_precompile_headers(burnish_test_support PRIVATE ${BURNISH_COMMON_HEADERS} <random> <gmock/gmock.h>)
burnish_unite(burnish_test_support)

# One program for each folder, named after it. They run in tests/, where the fixtures are.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders support CMakeLists.txt)
foreach(folder IN LISTS folders)
  burnish_sources(test_sources ${folder})
  add_executable(${folder}_test ${test_sources})
  target_link_libraries(${folder}_test PRIVATE burnish_test_support)
  target_precompile_headers(${folder}_test REUSE_FROM burnish_test_support)
  burnish_unite(${folder}_test)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endforeach()
# It writes its own PNG files and zip archives.
target_link_libraries(annotated_test PRIVATE PkgConfig::formats)
# They count the OpenCL module's calls, or play other drivers, by standing in for some of the loader's functions.
target_link_options(drivers_test PRIVATE LINKER:--export-dynamic-symbol=cl*)
target_link_options(trainer_test PRIVATE LINKER:--export-dynamic-symbol=cl*)
