# Toolchain file: cross-compiles for 64-bit Arm, and has ctest run the tests under qemu-user.
# On Debian it needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

# qemu loads the target's C library from the tree that the compiler links against.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6
                OUTPUT_VARIABLE target_libc OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(target_root ${target_libc}/../.. ABSOLUTE)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${target_root})
