# One program for each source file, named after it.
file(GLOB programs CONFIGURE_DEPENDS *.cc)
find_package(OpenCL QUIET)
if(NOT OpenCL_FOUND)
  list(FILTER programs EXCLUDE REGEX "/opencl_limits\\.cc$")
endif()
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE burnish burnish_internal)
endforeach()

if(OpenCL_FOUND)
  # It must number the devices as the module does.
  target_sources(opencl_limits PRIVATE ${PROJECT_SOURCE_DIR}/src/opencl/driver.cc)
  target_link_libraries(opencl_limits PRIVATE OpenCL::OpenCL)
endif()
