cmake_minimum_required(VERSION 3.18)
project(toyfast LANGUAGES CXX)

option(TOYFAST_WERROR "Treat compiler warnings as errors" OFF)
option(TOYFAST_PYTHON "Build the Python module" ON)
option(TOYFAST_TESTS "Build the stand-alone test program" OFF)
set(TOYFAST_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Link-time optimisation could move code built for one instruction set into another's path.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

# Every fused multiply-add is written out, so that all instruction sets round alike.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow)
if(TOYFAST_WERROR)
  add_compile_options(-Werror)
endif()
if(TOYFAST_SANITIZE)
  add_compile_options(-fsanitize=${TOYFAST_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TOYFAST_SANITIZE})
endif()
include_directories(csrc)

find_package(Threads REQUIRED)
add_library(core STATIC
  csrc/kernels/dispatch.cpp
  csrc/model/attention_plan.cpp
  csrc/model/first_layer.cpp
  csrc/model/forward.cpp
  csrc/model/matrix.cpp
  csrc/model/model.cpp
  csrc/model/operations.cpp
  csrc/model/screen.cpp
  csrc/model/token_tree.cpp
  csrc/runtime/evaluate.cpp
  csrc/runtime/generate.cpp
  csrc/runtime/rows.cpp
  csrc/runtime/sampler.cpp
  csrc/runtime/schedule.cpp
  csrc/support/buffer.cpp
  csrc/support/team.cpp
  csrc/support/thread_pool.cpp)
target_link_libraries(core PUBLIC Threads::Threads)

# Compiles the one kernel source for an instruction set, with the flags that follow its name.
function(add_kernels isa)
  string(TOUPPER ${isa} macro)
  add_library(kernels_${isa} OBJECT csrc/kernels/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE TOYFAST_${macro} TOYFAST_KERNELS=${isa}_kernels)
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_sources(core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mfma -mf16c -mprefer-vector-width=512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
endif()

if(TOYFAST_PYTHON)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS csrc/bindings.cpp)
  target_link_libraries(_core PRIVATE core)
  install(TARGETS _core DESTINATION toyfast)
endif()

if(TOYFAST_TESTS)
  add_executable(core_test tests/core/core_test.cpp)
  target_link_libraries(core_test PRIVATE core)
endif()
