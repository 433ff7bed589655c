# Every library comes from the system; `make deps` installs them on Debian 12.

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

set(missing "")
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing pkg-config)
endif()

# Makes the target PkgConfig::`name` of some libraries, each given as "its name for pkg-config=its Debian package".
macro(burnish_libraries name)
  set(modules "")
  foreach(library ${ARGN})
    string(REGEX MATCH "(.*)=(.*)" unused ${library})
    list(APPEND modules ${CMAKE_MATCH_1})
    execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --exists ${CMAKE_MATCH_1} RESULT_VARIABLE failed)
    if(failed)
      list(APPEND missing ${CMAKE_MATCH_2})
    endif()
  endforeach()
  if(NOT missing)
    pkg_check_modules(${name} REQUIRED IMPORTED_TARGET ${modules})
  endif()
endmacro()

# CMake's own module for protobuf leaves out Abseil, which it needs from version 22 on.
burnish_libraries(protobuf protobuf=libprotobuf-dev)
burnish_libraries(fmt fmt=libfmt-dev)
burnish_libraries(highway libhwy=libhwy-dev)
burnish_libraries(formats libjpeg=libjpeg-dev libpng=libpng-dev libwebp=libwebp-dev libwebpdemux=libwebp-dev
                  libtiff-4=libtiff-dev libexif=libexif-dev stb=libstb-dev libzip=libzip-dev zlib=zlib1g-dev
                  libutf8proc=libutf8proc-dev yaml-cpp=libyaml-cpp-dev pugixml=libpugixml-dev)
burnish_libraries(pcre2 libpcre2-8=libpcre2-dev)
burnish_libraries(json nlohmann_json=nlohmann-json3-dev)
burnish_libraries(cli11 CLI11=libcli11-dev)

find_program(PROTOC protoc HINTS ${protobuf_PREFIX}/bin)
if(NOT PROTOC)
  list(APPEND missing protobuf-compiler)
endif()

# It has no file for pkg-config.
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
  list(APPEND missing libcsv-dev)
endif()

if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " packages)
  message(FATAL_ERROR "Libraries are missing. On Debian or Ubuntu, install them with\n  sudo apt-get install ${packages}")
endif()

# We include <fmt/core.h>, which in fmt 9 compiles much sooner than <fmt/format.h>. Now it has fmt::format only on request.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(PkgConfig::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()
