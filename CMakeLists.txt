cmake_minimum_required(VERSION 3.24)
project(einjit VERSION 0.1.0 LANGUAGES CXX)

option(EINJIT_BUILD_PYTHON "Build the Python extension" OFF)
option(EINJIT_BUILD_TESTS "Build the C++ tests" OFF)
option(EINJIT_BUILD_FUZZERS "Build the fuzzers (needs Clang)" OFF)
option(EINJIT_UNITY_BUILD "Compile each folder as one unit" ON)
set(EINJIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# oneDNN embeds another Xbyak, so none of our symbols may be seen by it.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-psabi)
include(cmake/instrumentation.cmake)

# Precompiled headers and units of a whole folder shorten a build from nothing, but defeat a compiler
# cache. A folder's files share most of their templates; their local names must differ.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
else()
  set(CMAKE_UNITY_BUILD ${EINJIT_UNITY_BUILD})
endif()

find_package(Threads REQUIRED)
if(EINJIT_BUILD_PYTHON)
  include(third_party/python.cmake)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  include(third_party/xbyak.cmake)
endif()
include(third_party/onednn.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp ops/*.cpp jit/*.cpp api/*.cpp)
if(NOT TARGET einjit_xbyak)
  file(GLOB_RECURSE x64_sources jit/x64/*.cpp)
  list(REMOVE_ITEM sources ${x64_sources})
endif()
add_library(einjit_engine STATIC ${sources})
add_library(einjit::einjit ALIAS einjit_engine)
target_include_directories(einjit_engine PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(einjit_engine PUBLIC cxx_std_20)
target_link_libraries(einjit_engine PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
if(TARGET einjit_xbyak)
  target_compile_definitions(einjit_xbyak INTERFACE EINJIT_HAVE_XBYAK)
  target_link_libraries(einjit_engine PUBLIC $<BUILD_INTERFACE:einjit_xbyak>)
endif()
if(TARGET einjit_onednn_headers)
  target_compile_definitions(einjit_onednn_headers INTERFACE EINJIT_HAVE_ONEDNN)
  target_link_libraries(einjit_engine PUBLIC $<BUILD_INTERFACE:einjit_onednn_headers>)
  set(CMAKE_BUILD_RPATH ${EINJIT_ONEDNN_LIBRARY_DIR})
endif()

# These loops rely on the compiler to vectorise them.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  file(GLOB_RECURSE loop_sources jit/portable/*.cpp jit/plan/check_*.cpp core/pointwise*.cpp core/convert*.cpp)
  set_source_files_properties(${loop_sources} PROPERTIES
    COMPILE_OPTIONS "-O3;-fno-math-errno" SKIP_PRECOMPILE_HEADERS ON)
  # On Arm, GCC's early scheduling hoists a tile's loads until its sums spill.
  file(GLOB tile_sources jit/portable/*_tiles.cpp)
  set_property(SOURCE ${tile_sources} APPEND PROPERTY
    COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

# These let `omp simd` loops use vectors, NaN tests included. They need no OpenMP runtime.
set_source_files_properties(jit/lines/scan.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)

set_target_properties(einjit_engine PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder core ops api jit/runtime jit/ir jit/lower jit/order jit/x64 jit/onednn jit/schedule
               jit/loops jit/plan jit/classes jit/tuning jit/freeze)
  file(GLOB_RECURSE folder_sources ${folder}/*.cpp)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${folder_sources} PROPERTIES UNITY_GROUP ${group})
endforeach()

set(standard_headers <algorithm> <cmath> <complex> <functional> <map> <memory> <mutex> <numeric>
    <optional> <span> <sstream> <string> <unordered_map> <variant> <vector>)
target_precompile_headers(einjit_engine PRIVATE ${standard_headers})

include(cmake/install.cmake)

if(EINJIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(EINJIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(EINJIT_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
