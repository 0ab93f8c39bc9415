cmake_minimum_required(VERSION 3.26)
if(SKBUILD)
  include(tools/cmake/under_pip.cmake)
endif()
project(Starling VERSION 0.2.0 LANGUAGES CXX)

option(STARLING_TESTS "Build the tests" ON)
option(STARLING_MPI "Use MPI if it is found" ON)
option(STARLING_PARQUET "Read Parquet if Apache Arrow is found" ON)
option(STARLING_PYTHON_PACKAGE "Build the Python package, which needs nanobind" OFF)
option(STARLING_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
set(STARLING_SANITIZE "" CACHE STRING
  "Build only the parts without LibTorch, and their tests, with these sanitizers")
option(STARLING_SANITIZE_QUICKLY "Leave out the tests' own code, and UBSan's checks of pointers" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "Starling needs GCC 13 or later, but this is ${CMAKE_CXX_COMPILER_VERSION}. "
    "tools/starling installs a compiler for you, without root.")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The same objects go into the program and into Python's module.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)
# Most compile time goes on library headers, so files are compiled in groups that share them.
option(CMAKE_UNITY_BUILD "Compile source files in groups" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)

# Fields left out of a designated initializer take their defaults, which is what those are for.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC raises this falsely when a std::optional is moved; clang-tidy covers the real cases.
  add_compile_options(-Wno-maybe-uninitialized)
  # And this for Asio coroutine frames, once their allocator is inlined.
  add_compile_options(-Wno-mismatched-new-delete)
endif()
# Only the CPU kernels gain from -O3, and they ask for it. No file of
# the product may have less than -O2, since the linker may keep its copy of any inline function.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
# Virtual times and random draws must not depend on whether the CPU fuses multiply and add.
add_compile_options(-ffp-contract=off)
# Small ops call the allocator and expf in their inner loops.
add_compile_options(-fno-plt)
if(STARLING_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(STARLING_SANITIZE)
  set(sanitizing -fsanitize=${STARLING_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -D_GLIBCXX_ASSERTIONS
    # GCC warns that TSan cannot follow Asio's fences. That can add false reports, but hides none.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  if(STARLING_SANITIZE_QUICKLY)
    # These take a quarter of the compiler's time, and ASan finds most of what they would.
    list(APPEND sanitizing -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
  endif()
  add_compile_options(${sanitizing})
  add_link_options(-fsanitize=${STARLING_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(CURL REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp 0.8 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(CLI11 REQUIRED)
find_package(indicators REQUIRED)
include(tools/cmake/libraries.cmake)
if(NOT STARLING_SANITIZE)
  starling_find_torch()
  if(STARLING_MPI)
    set(MPI_CXX_SKIP_MPICXX ON)
    find_package(MPI COMPONENTS CXX)
  endif()
endif()

# A target sees only its own folder and those of the targets it links to, so an include that points
# the wrong way does not compile.
function(starling_layer target folder)
  set(view ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${view}>)
endfunction()

# Gives a target every source file in these folders and below. The files of one folder are compiled
# as one group. With CONFIGURE_DEPENDS, Ninja would never call a build up to date, so a new file is
# noticed by the time of its folder.
function(starling_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE found LIST_DIRECTORIES true ${folder}/*)
    foreach(path IN LISTS found ITEMS ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
      if(IS_DIRECTORY ${path})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
      endif()
    endforeach()
    list(FILTER found INCLUDE REGEX "[.]cpp$")
    target_sources(${target} PRIVATE ${found})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${found} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

add_subdirectory(sim)
add_subdirectory(models)
add_subdirectory(devices)
add_subdirectory(experiments)
if(NOT STARLING_SANITIZE)
  add_subdirectory(tools)
endif()
if(STARLING_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
