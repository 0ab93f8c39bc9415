add_library(starling_cli STATIC
  starling.cpp
  cli/command_line.cpp
  cli/completion.cpp
  cli/describe_command.cpp
  cli/cluster/folder_team.cpp
  cli/init_command.cpp
  cli/inspect_commands.cpp
  cli/cluster/launch.cpp
  cli/cluster/mpi_team.cpp
  cli/run_command.cpp
  cli/stop_on_signals.cpp)
starling_layer(starling_cli tools)
target_link_libraries(starling_cli
  PUBLIC starling_experiments starling_torch
  PRIVATE Starling::hwloc $<BUILD_LOCAL_INTERFACE:CLI11::CLI11> $<BUILD_LOCAL_INTERFACE:indicators::indicators>)
# `starling init` writes these configs, so the program carries them.
foreach(kind federated gossip opportunistic)
  set(config ${PROJECT_SOURCE_DIR}/configs/start/${kind}.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${config})
  file(READ ${config} yaml)
  string(APPEND starting_configs "{\"${kind}\", R\"yaml(${yaml})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/tools/starting_configs.h @ONLY CONTENT [[#pragma once
#include <array>
#include <string_view>
#include <utility>
inline constexpr auto kStartingConfigs =
    std::to_array<std::pair<std::string_view, std::string_view>>({@starting_configs@});
]])

# A plugin may call any part of the libraries, so the program holds and exports them whole.
set(starling_whole_archives
  "WHOLE_ARCHIVE,starling_sim,starling_models,starling_devices,starling_experiments,starling_torch")
add_executable(starling cli/main.cpp)
target_link_libraries(starling PRIVATE starling_cli)
set_target_properties(starling PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  ENABLE_EXPORTS ON
  LINK_LIBRARY_OVERRIDE ${starling_whole_archives})

find_package(mimalloc CONFIG QUIET)
if(TARGET mimalloc)
  target_sources(starling PRIVATE cli/allocator.cpp)
  target_link_libraries(starling PRIVATE mimalloc)
endif()

if(MPI_CXX_FOUND)
  add_library(starling_mpi MODULE cli/cluster/mpi_module.cpp cli/cluster/mpi_transport.cpp)
  target_include_directories(starling_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(starling_mpi PRIVATE MPI::MPI_CXX Threads::Threads)
  set_target_properties(starling_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(starling starling_mpi)
endif()

if(STARLING_PARQUET)
  find_package(Parquet CONFIG QUIET)
  if(Parquet_FOUND)
    add_subdirectory(parquet)
    add_dependencies(starling starling-parquet)
  endif()
endif()

# Only this benchmark needs oneDNN, which comes with conda-forge's LibTorch.
find_library(dnnl_LIBRARY dnnl)
if(dnnl_LIBRARY)
  add_executable(against_onednn EXCLUDE_FROM_ALL benchmarks/against_onednn.cpp)
  target_link_libraries(against_onednn PRIVATE starling_cpu ${dnnl_LIBRARY})
endif()

if(STARLING_PYTHON_PACKAGE)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED HINTS ${Python_SITELIB})
  add_subdirectory(python)
endif()

include(cmake/install.cmake)
