# The extension, and beside it links to the Python sources: build/python is importable as it stands.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

set(abi "")
set(nanobind_library nanobind-static)
# scikit-build-core names that component when it will tag the wheel abi3.
if(BURNISH_STABLE_ABI OR SKBUILD_SABI_COMPONENT)
  if(Python_VERSION VERSION_LESS 3.12)
    message(FATAL_ERROR "The stable ABI needs Python 3.12 or later, and ${Python_EXECUTABLE} is ${Python_VERSION}")
  endif()
  # nanobind asks for this target, which CMake has only from 3.26. On Linux it is no more than the headers.
  add_library(Python::SABIModule INTERFACE IMPORTED)
  target_link_libraries(Python::SABIModule INTERFACE Python::Module)
  set(abi STABLE_ABI)
  set(nanobind_library nanobind-static-abi3)
endif()

burnish_sources(sources .)
nanobind_add_module(burnish_python ${abi} NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN burnish ${sources})
# Without this, nanobind is a dozen files that each parse the same headers.
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(burnish_python PRIVATE burnish_json)
# One file for the compiler, too: each of these spends most of its time in the same headers.
set_target_properties(burnish_python PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(burnish_python PRIVATE BURNISH_VERSION="${PROJECT_VERSION}")

set(package ${PROJECT_BINARY_DIR}/python/burnish)
set_target_properties(burnish_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
set(python_sources ${PROJECT_SOURCE_DIR}/python/burnish)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${python_sources} ${python_sources}/*.py ${python_sources}/*.pyi
     ${python_sources}/*.typed)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${python_sources}/${file} ${package}/${file} SYMBOLIC)
endforeach()
