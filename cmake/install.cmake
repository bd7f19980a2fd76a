# The shared library, and what `cmake --install` and CPack put on a machine.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The folders that define public names go in whole. The rest are linked as these need them.
add_library(isotone_shared SHARED)
foreach(name IN ITEMS formats hub engine convert train learn c_api)
  target_sources(isotone_shared PRIVATE $<TARGET_OBJECTS:isotone_${name}>)
  target_link_libraries(isotone_shared PRIVATE isotone_${name})
endforeach()
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(isotone_shared PRIVATE LINKER:--version-script=${exports})
target_include_directories(isotone_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(isotone_shared INTERFACE cxx_std_20)
set_target_properties(isotone_shared PROPERTIES OUTPUT_NAME isotone EXPORT_NAME isotone LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
add_library(isotone::isotone ALIAS isotone_shared)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/isotone)
write_basic_package_version_file(isotone-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS isotone)
install(TARGETS isotone_shared EXPORT isotone)
install(EXPORT isotone NAMESPACE isotone:: FILE isotone-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/isotone-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/isotone TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# Its paths start from its own folder, so that `--prefix` and a moved tree both work.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/isotone.pc.in isotone.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/isotone.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Isotone project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 (>= 7.85), ca-certificates")  # loaded for a download
include(CPack)
