# `cmake --install` gives the public headers, and the library as einjit::einjit.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/einjit)

set_target_properties(einjit_engine PROPERTIES OUTPUT_NAME einjit EXPORT_NAME einjit)
install(TARGETS einjit_engine EXPORT einjit-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/einjit TYPE INCLUDE)
install(FILES LICENSE third_party/NOTICES.md TYPE DOC)
install(EXPORT einjit-targets NAMESPACE einjit:: DESTINATION ${config_dir})

write_basic_package_version_file(einjit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/einjit-config.cmake ${PROJECT_BINARY_DIR}/einjit-config-version.cmake
        DESTINATION ${config_dir})
