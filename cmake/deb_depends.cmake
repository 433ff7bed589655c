# CPack runs this to find the libraries that the .deb depends on. Its own search would take in those of the modules.

# dpkg-shlibdeps wants to be in a package's source folder.
set(folder ${CPACK_BURNISH_BUILD}/shlibdeps)
file(WRITE ${folder}/debian/control "")
execute_process(COMMAND dpkg-shlibdeps -O --ignore-missing-info ../bin/burnish ../lib/libburnish.so
                WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_PACKAGE_DEPENDS ${found})
