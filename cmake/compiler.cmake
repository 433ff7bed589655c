# Flags for every target, and the helpers that keep a cold build short on two cores.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# Given as a flag, because CMake would compile programs with -fPIE, and they could not share a precompiled header.
add_compile_options(-fPIC)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# A new libburnish.so is no reason to link its users again.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Most code runs once for each model, and compiles much sooner at this level. Hot folders ask for more.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -fno-math-errno
                    -fno-semantic-interposition -fvisibility-inlines-hidden)
# On Arm, GCC notes at each pair of doubles that its version 9 passed them differently.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-Wno-psabi)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endif()

set(BURNISH_COMMON_HEADERS
    <algorithm> <array> <atomic> <chrono> <cmath> <cstdint> <cstring> <deque> <filesystem> <functional> <limits> <map>
    <memory> <mutex> <numeric> <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector>
    <fmt/core.h>)

# Sets `variable` to every source file under the given folders.
function(burnish_sources variable)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# Compiles the target's files folder by folder, but for those that have flags of their own, and those that Highway
# includes again for each instruction set. Names in a folder's unnamed namespaces must therefore differ.
function(burnish_unite target)
  if(NOT BURNISH_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${file} is_generated)
    if(is_generated OR NOT IS_ABSOLUTE ${file})
      continue()
    endif()
    file(STRINGS ${file} per_instruction_set REGEX "^#define HWY_TARGET_INCLUDE")
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if(NOT per_instruction_set)
      set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
