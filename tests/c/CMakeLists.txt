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
target_compile_definitions(test_metal PRIVATE
    TW_RUNS_KERNELS=$<AND:$<PLATFORM_ID:Linux>,$<NOT:$<BOOL:${CMAKE_CROSSCOMPILING}>>>)

add_executable(test_any_arguments any_arguments/main.c any_arguments/mutations.c
                                  any_arguments/words.c)
target_compile_definitions(test_any_arguments
                           PRIVATE TW_CALLS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/any_arguments/calls.txt")
target_link_libraries(test_any_arguments PRIVATE test_support)
add_test(NAME test_any_arguments COMMAND test_any_arguments)

add_executable(test_aten_arguments aten_arguments/main.c aten_arguments/calls.c)
target_link_libraries(test_aten_arguments PRIVATE test_support)
add_test(NAME test_aten_arguments COMMAND test_aten_arguments)

if(NOT APPLE) # its linker cannot wrap functions
  add_executable(test_no_memory no_memory/main.c no_memory/allocations.c any_arguments/words.c)
  target_compile_definitions(test_no_memory
                             PRIVATE TW_CALLS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/any_arguments/calls.txt")
  foreach(name malloc calloc aligned_alloc strdup realloc posix_memalign free mmap fopen fdopen
               fclose pthread_create)
    target_link_options(test_no_memory PRIVATE LINKER:--wrap=${name})
  endforeach()
  target_link_libraries(test_no_memory PRIVATE tilework_static)
  set(step $<IF:$<BOOL:${CMAKE_CROSSCOMPILING}>,101,17>) # an emulator is slow
  add_test(NAME test_no_memory
           COMMAND test_no_memory ${step} ${PROJECT_SOURCE_DIR}/tests/python/data/version1.twp)
endif()
