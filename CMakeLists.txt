cmake_minimum_required(VERSION 3.25)
project(burnish VERSION 0.1.0 DESCRIPTION "ONNX in, better ONNX out" LANGUAGES C CXX)

option(BURNISH_TESTS "Build the tests and the kernel benchmarks" OFF)
option(BURNISH_PYTHON "Build the Python extension, for a Python_EXECUTABLE that has nanobind" OFF)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
if(BURNISH_PYTHON)
  add_subdirectory(src/python)
endif()
if(BURNISH_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
