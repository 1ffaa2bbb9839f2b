pybind11_add_module(_core MODULE NO_EXTRAS ${engine_objects} ${python_objects})
target_link_libraries(_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
  # oneDNN's wheel puts its library in lib/, three folders above lib/python3.x/site-packages/einjit.
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")
endif()

set(EINJIT_PYTHON_OUTPUT_DIR ${CMAKE_CURRENT_SOURCE_DIR}/einjit CACHE PATH
    "Where the extension is built; by default beside the package's source, ready to import")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${EINJIT_PYTHON_OUTPUT_DIR})
install(TARGETS _core DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
