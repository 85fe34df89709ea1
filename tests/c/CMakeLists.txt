# The AVX-512 build's vector width and tile shapes in plain C, so that any CPU can test them.
add_kernels(wide -DTW_PORTABLE_LANES=16 -Wno-psabi -O1)
add_library(test_support STATIC support.c $<TARGET_OBJECTS:kernels_wide>)
target_link_libraries(test_support PUBLIC tilework_static)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
