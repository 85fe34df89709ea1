# The headers of users' kernels go into the library as data, so that it finds them wherever it is.
# This file is both the rule and, under `cmake -P`, the script that the rule runs.
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB headers ${root}/src/metal/api/* ${root}/src/kernels/functions.h)
  set(rows "")
  foreach(header ${headers})
    get_filename_component(name ${header} NAME)
    file(READ ${header} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND rows "{\"${name}\", (const char[]){${bytes}0}},\n")
  endforeach()
  file(WRITE ${OUTPUT} "${rows}")
  return()
endif()

file(GLOB headers CONFIGURE_DEPENDS ${root}/src/metal/api/* ${root}/src/kernels/functions.h)
set(embedded ${PROJECT_BINARY_DIR}/embedded/kernel_api.inc)
add_custom_command(OUTPUT ${embedded} DEPENDS ${headers} ${CMAKE_CURRENT_LIST_FILE} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_LIST_FILE})
set_source_files_properties(src/metal/headers.c PROPERTIES OBJECT_DEPENDS ${embedded}
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/embedded)
