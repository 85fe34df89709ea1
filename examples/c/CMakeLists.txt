cmake_minimum_required(VERSION 3.26)
project(small_network LANGUAGES C)

find_package(tilework REQUIRED)
add_executable(small_network small_network.c)
target_link_libraries(small_network PRIVATE tilework::tilework)
