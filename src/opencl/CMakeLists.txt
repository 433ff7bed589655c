# The OpenCL device: a module that the library loads on demand, so that it starts where there is no OpenCL.

find_package(OpenCL)
if(NOT OpenCL_FOUND)
  message(STATUS "Building without the OpenCL device; Debian's ocl-icd-opencl-dev adds it")
  return()
endif()

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(embedded_files "")
foreach(path IN LISTS kernel_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND embedded_files "  if (name == \"${name}\") return R\"kernel(${text})kernel\";\n")
endforeach()
configure_file(kernel_files.cc.in kernel_files.cc @ONLY)

burnish_sources(opencl_sources .)
add_library(burnish_opencl MODULE ${opencl_sources} ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cc)
# As one translation unit, these small files compile in a third of the time.
set_target_properties(burnish_opencl PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(burnish_opencl PRIVATE burnish burnish_internal OpenCL::OpenCL)
