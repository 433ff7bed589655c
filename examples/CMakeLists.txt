# A project of its own, which needs burnish installed. CMAKE_PREFIX_PATH says where, if that is no usual place.
cmake_minimum_required(VERSION 3.25)
project(fine_tune CXX)
find_package(burnish REQUIRED)
add_executable(fine_tune fine_tune.cc)
target_link_libraries(fine_tune PRIVATE burnish::burnish)
