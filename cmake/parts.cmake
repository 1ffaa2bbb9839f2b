# The code is built in parts, each with its own optimisation. A build from nothing compiles a part as
# one unit, since its files share most of their templates; their local names must differ.

# Adds the object library einjit_<name> to the list `objects`. It has the files that match SOURCES
# and are in no earlier part.
function(einjit_add_part objects name)
  cmake_parse_arguments(PARSE_ARGV 2 part SEPARATE "" "SOURCES;OPTIONS;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${part_SOURCES})
  list(REMOVE_ITEM sources ${taken_sources} "")
  set(taken_sources ${taken_sources} ${sources} PARENT_SCOPE)
  add_library(einjit_${name} OBJECT ${sources})
  target_link_libraries(einjit_${name} PRIVATE einjit_settings ${part_LIBRARIES})
  target_compile_options(einjit_${name} PRIVATE ${part_OPTIONS})
  set_target_properties(einjit_${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  if(part_SEPARATE)
    set_target_properties(einjit_${name} PROPERTIES UNITY_BUILD OFF)
  endif()
  set(${objects} ${${objects}} $<TARGET_OBJECTS:einjit_${name}> PARENT_SCOPE)
endfunction()

# Code that runs once for a graph, and mostly allocates, is a third quicker to compile so.
set(cold $<$<CONFIG:Release>:-O1>)
# On Arm, GCC's early scheduling hoists a tile's loads until its sums spill.
set(vectorised
  $<$<CONFIG:Release>:-O3> -fno-math-errno $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(python_libraries pybind11::module Python::NumPy)

# The longest come first, so that the cores finish together.
einjit_add_part(engine_objects passes OPTIONS ${cold}
  SOURCES jit/ir/*.cpp jit/lower/*.cpp jit/loops/*.cpp jit/tuning/*.cpp jit/compile/*.cpp
          jit/compile.cpp jit/onednn/*.cpp jit/plan/report.cpp jit/plan/checked_plan.cpp)
einjit_add_part(engine_objects searches
  SOURCES jit/target/*.cpp jit/order/*.cpp jit/kernel/*.cpp jit/schedule/*.cpp)
einjit_add_part(engine_objects loops OPTIONS ${vectorised}
  SOURCES jit/portable/*.cpp jit/plan/check_*.cpp core/pointwise*.cpp core/convert*.cpp)
einjit_add_part(engine_objects running
  SOURCES core/*.cpp jit/engine.cpp jit/classes/*.cpp jit/runtime/*.cpp jit/plan/*.cpp)
einjit_add_part(engine_objects graphs OPTIONS ${cold} SOURCES ops/*.cpp jit/freeze/*.cpp)
if(EINJIT_BUILD_PYTHON)
  # All that uses pybind11.
  einjit_add_part(python_objects bindings OPTIONS ${cold} LIBRARIES ${python_libraries}
    SOURCES python/bindings/bind_*.cpp python/bindings/module.cpp python/bindings/tensor_*.cpp
            python/bindings/graph_builder.cpp python/bindings/*path*.cpp)
  target_compile_definitions(einjit_bindings PRIVATE EINJIT_VERSION="${PROJECT_VERSION}")
endif()
if(TARGET einjit_xbyak)
  einjit_add_part(engine_objects x64 SOURCES jit/x64/*.cpp)
endif()
if(EINJIT_BUILD_PYTHON)
  # arrays.cpp must be the first: it defines NumPy's table of functions, which the others declare.
  einjit_add_part(python_objects calls LIBRARIES ${python_libraries} SOURCES python/bindings/*.cpp)
endif()
# Each of these sets its own instructions.
einjit_add_part(engine_objects routines SEPARATE SOURCES jit/lines/*_routines.cpp)
# The options let `omp simd` loops use vectors, NaN tests included. They need no OpenMP runtime.
einjit_add_part(engine_objects lines OPTIONS -fopenmp-simd -fno-trapping-math
  SOURCES jit/lines/*.cpp)
einjit_add_part(api_objects api SOURCES api/*.cpp)
