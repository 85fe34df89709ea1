# Compiles src/kernels once per instruction set. Only dispatch.c and special.c are built for the baseline.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/*.c)
list(FILTER kernel_sources EXCLUDE REGEX "(dispatch|special)\\.c$")

function(add_kernels isa)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_link_libraries(kernels_${isa} PRIVATE tilework_internal)
  target_compile_definitions(kernels_${isa} PRIVATE TW_ISA=${isa})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  if(TILEWORK_FUZZ) # Clang takes minutes to optimize unrolled loops that are full of checks
    target_compile_options(kernels_${isa} PRIVATE -O0)
  endif()
  set(kernel_objects ${kernel_objects} $<TARGET_OBJECTS:kernels_${isa}> PARENT_SCOPE)
endfunction()

add_kernels(scalar -DTW_PORTABLE_LANES=1)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's first scheduling pass hoists loads until the sums of a tile no longer fit the registers.
  add_kernels(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
