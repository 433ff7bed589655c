# Every library comes from the system; `make deps` installs them on Debian 12.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
pkg_check_modules(fmt REQUIRED IMPORTED_TARGET fmt)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(formats REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux libexif stb libzip zlib)
