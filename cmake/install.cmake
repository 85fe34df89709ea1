# Installs twrun, libtilework, its headers, a CMake package and a pkg-config file.
# The tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilework)
install(TARGETS tilework EXPORT tilework INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS twrun)
install(DIRECTORY include/tilework TYPE INCLUDE)
install(EXPORT tilework NAMESPACE tilework:: FILE tilework-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tilework-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilework-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tilework.pc.in tilework.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilework.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
