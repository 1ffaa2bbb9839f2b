# Applies EINJIT_SANITIZE and EINJIT_BUILD_FUZZERS to every target.
if(EINJIT_SANITIZE)
  add_compile_options(-fsanitize=${EINJIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${EINJIT_SANITIZE})
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    # The sanitizers call dlopen on our behalf, and so see an RPATH to oneDNN but not a RUNPATH.
    add_link_options(LINKER:--disable-new-dtags)
  endif()
endif()

if(EINJIT_BUILD_FUZZERS)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "The fuzzers need libFuzzer: configure with CXX=clang++.")
  endif()
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
