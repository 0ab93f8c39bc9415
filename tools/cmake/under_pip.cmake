# pip builds with the pinned compiler and libraries, and against the user's own PyTorch.
function(starling_ask variable)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

set(setup bash -euc [[source "$0" && eval "$1"]] ${CMAKE_SOURCE_DIR}/tools/setup/build.sh)
starling_ask(STARLING_TOOLCHAIN ${setup} [[use_environment build && echo "$ENVIRONMENT"]])
starling_ask(STARLING_PATCHELF ${setup} [[use_environment bundle && echo "$ENVIRONMENT/bin/patchelf"]])
starling_ask(jobs ${setup} build_jobs)
starling_ask(torch ${Python_EXECUTABLE} -B ${CMAKE_SOURCE_DIR}/tools/packaging/wheel_metadata.py)

# CMake would take these from the caller, though they belong to another toolchain.
foreach(variable CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH
    CMAKE_PREFIX_PATH CONDA_PREFIX)
  unset(ENV{${variable}})
endforeach()
set(CMAKE_CXX_COMPILER ${STARLING_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CXX_COMPILER_LAUNCHER bash ${CMAKE_SOURCE_DIR}/tools/setup/compile)
set(CMAKE_JOB_POOLS compiling=${jobs})
set(CMAKE_JOB_POOL_COMPILE compiling)
list(PREPEND CMAKE_PREFIX_PATH ${STARLING_TOOLCHAIN})
set(Torch_DIR ${torch} CACHE PATH "" FORCE)
set(STARLING_PYTHON_PACKAGE ON CACHE BOOL "")
foreach(option STARLING_TESTS STARLING_MPI STARLING_PARQUET)
  set(${option} OFF CACHE BOOL "")
endforeach()

# Another PyTorch's headers can be older than what an earlier build left, so only ccache is trusted.
file(GLOB_RECURSE built ${CMAKE_BINARY_DIR}/*.o ${CMAKE_BINARY_DIR}/*.gch)
if(built)
  file(REMOVE ${built})
endif()
