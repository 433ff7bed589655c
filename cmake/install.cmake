# What `cmake --install`, the wheel and the .deb hold.

# The library looks for its modules in its own folder. Each exists only where its dependency was found.
foreach(module burnish_opencl burnish_mpi burnish_heif)
  if(TARGET ${module})
    set_target_properties(${module} PROPERTIES INSTALL_RPATH $ORIGIN)
    install(TARGETS ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR})
    add_dependencies(burnish_cli ${module})
    if(BURNISH_PYTHON)
      add_dependencies(burnish_python ${module})
    endif()
  endif()
endforeach()
install(TARGETS burnish_cli)

if(SKBUILD)
  # A wheel holds no links.
  install(TARGETS burnish LIBRARY NAMELINK_SKIP)
  install(TARGETS burnish_python DESTINATION .)
  return()
endif()

install(TARGETS burnish EXPORT burnish)
include(CMakePackageConfigHelpers)
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/burnish)
# A project that asks for an earlier version still compiles. Its programs must be built again, which the soname says.
write_basic_package_version_file(burnishConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT burnish FILE burnishConfig.cmake NAMESPACE burnish:: DESTINATION ${config_folder})
install(FILES ${PROJECT_BINARY_DIR}/burnishConfigVersion.cmake DESTINATION ${config_folder})
install(DIRECTORY include/burnish TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The burnish authors")
set(CPACK_PACKAGE_DESCRIPTION "A command and a C++ library that fine-tune, quantize and run ONNX models.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_BURNISH_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/deb_depends.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/deb_notices.cmake)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ocl-icd-libopencl1 | libopencl1, opencl-icd, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libheif1)
include(CPack)
