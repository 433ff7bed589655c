# CPack runs this before it packs the .deb, to add the licences of the code that is compiled in.

execute_process(COMMAND python3 ${CMAKE_CURRENT_LIST_DIR}/../tools/notices.py
                        ${CPACK_TEMPORARY_DIRECTORY}/usr/share/doc/burnish/third-party ${CPACK_BURNISH_BUILD} burnish_cli
                COMMAND_ERROR_IS_FATAL ANY)
