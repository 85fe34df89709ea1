cmake_minimum_required(VERSION 3.26)
project(tilework VERSION 0.1.0 LANGUAGES C)

option(TILEWORK_PYTHON "Build the Python module" OFF)
option(TILEWORK_TESTS "Build the C tests" OFF)
option(TILEWORK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TILEWORK_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(TILEWORK_FUZZ "Link the fuzz targets with libFuzzer; needs Clang and TILEWORK_SANITIZE" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

# No implicit fused multiply-add: a value must not depend on which loop happened to compute it.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
if(TILEWORK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(TW_SANITIZE)
elseif(TILEWORK_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread -g1)
  add_link_options(-fsanitize=thread)
endif()

# What code inside the project is compiled with.
add_library(tilework_internal INTERFACE)
target_include_directories(tilework_internal INTERFACE include src)
target_compile_definitions(tilework_internal INTERFACE _GNU_SOURCE _DARWIN_C_SOURCE
                           TW_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilework_internal INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

include(cmake/kernels.cmake)
include(cmake/kernel_api.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
file(GLOB twrun_sources CONFIGURE_DEPENDS src/twrun/*.c)
list(REMOVE_ITEM sources ${kernel_sources} ${twrun_sources})
add_library(tilework_objects OBJECT ${sources})
target_link_libraries(tilework_objects PRIVATE tilework_internal)
if(TILEWORK_FUZZ)
  target_compile_options(tilework_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()
set(all_objects $<TARGET_OBJECTS:tilework_objects> ${kernel_objects})

add_library(tilework SHARED ${all_objects})
add_library(tilework::tilework ALIAS tilework)
set_target_properties(tilework PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(tilework INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tilework PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})

# For the Python module, and for tests that reach behind the public API.
add_library(tilework_static STATIC ${all_objects})
target_link_libraries(tilework_static PUBLIC tilework_internal)

# It holds the library, so that it can be copied anywhere alone.
add_executable(twrun ${twrun_sources})
target_link_libraries(twrun PRIVATE tilework_static)

if(TILEWORK_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  file(GLOB binding_sources CONFIGURE_DEPENDS python/binding/*.c)
  python_add_library(_C MODULE USE_SABI 3.11 WITH_SOABI ${binding_sources})
  target_link_libraries(_C PRIVATE tilework_static)
  if(SKBUILD)
    install(TARGETS _C LIBRARY DESTINATION tilework COMPONENT python)
    install(TARGETS twrun RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
    if(NOT CMAKE_CROSSCOMPILING) # the stubs are read from the module itself
      add_custom_command(TARGET _C POST_BUILD VERBATIM
                         COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/tools/write_ttnn_stubs.py
                                 ${PROJECT_BINARY_DIR}/stubs $<TARGET_FILE:_C>)
      install(DIRECTORY ${PROJECT_BINARY_DIR}/stubs/ DESTINATION ttnn COMPONENT python)
    endif()
  else()
    # Beside the Python sources, so that PYTHONPATH=python works.
    set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/tilework)
  endif()
endif()

include(cmake/install.cmake)

if(TILEWORK_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
  add_subdirectory(tests/fuzz)
endif()
