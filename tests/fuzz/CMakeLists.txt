# Each *_fuzzer.cpp becomes a libFuzzer program of that name.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE einjit_engine)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
