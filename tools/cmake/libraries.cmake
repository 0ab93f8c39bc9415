# Libraries whose own CMake configs are missing from some distributions, or need their programs too.
function(starling_find_library name header)
  if(TARGET Starling::${name})
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(Starling::${name} UNKNOWN IMPORTED)
  set_target_properties(Starling::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

starling_find_library(matio matio.h)
starling_find_library(archive archive.h)
starling_find_library(expat expat.h)
starling_find_library(hwloc hwloc.h)
starling_find_library(hwy hwy/highway.h)
starling_find_library(png png.h)
starling_find_library(jpeg jpeglib.h)
starling_find_library(icuuc unicode/unistr.h)

# Only Boost's headers are used, and header-only packages of it ship no CMake config.
if(NOT TARGET Boost::headers)
  find_path(Boost_INCLUDE_DIR boost/unordered/unordered_flat_map.hpp REQUIRED)
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${Boost_INCLUDE_DIR})
endif()

# LibTorch's own CMake config wants the whole CUDA toolkit for a CUDA build, though Starling compiles
# no CUDA. So only its place and version are taken from it. Sets Torch_VERSION and the target torch.
function(starling_find_torch)
  find_path(Torch_DIR TorchConfig.cmake PATH_SUFFIXES share/cmake/Torch PATHS ${CMAKE_PREFIX_PATH} REQUIRED)
  include(${Torch_DIR}/TorchConfigVersion.cmake)
  set(Torch_VERSION ${PACKAGE_VERSION} PARENT_SCOPE)
  if(PACKAGE_VERSION VERSION_LESS 2.10)
    message(FATAL_ERROR "Starling needs LibTorch 2.10 or later, but ${Torch_DIR} has ${PACKAGE_VERSION}")
  endif()
  if(TARGET torch)
    return()
  endif()
  get_filename_component(root ${Torch_DIR}/../../.. ABSOLUTE)
  add_library(torch INTERFACE IMPORTED)
  target_include_directories(torch INTERFACE ${root}/include ${root}/include/torch/csrc/api/include)
  target_link_libraries(torch INTERFACE ${root}/lib/libtorch_cpu.so ${root}/lib/libc10.so)
  # In Python, importing torch loads it, so one wheel fits PyTorch's builds with and without CUDA.
  if(EXISTS ${root}/lib/libtorch_cuda.so AND NOT SKBUILD)
    # Nothing calls it by name: loading it is what registers the CUDA kernels.
    target_link_libraries(torch INTERFACE
      "-Wl,--push-state,--no-as-needed,${root}/lib/libtorch_cuda.so,--pop-state")
  endif()
  # Its own dependencies, such as the CUDA driver, may exist only where the program runs.
  target_link_options(torch INTERFACE LINKER:--allow-shlib-undefined)
endfunction()
