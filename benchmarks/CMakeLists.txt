# One program for each source file, named after it.
file(GLOB programs CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE burnish burnish_internal)
endforeach()
