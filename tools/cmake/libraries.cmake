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

starling_find_library(zip zip.h)
starling_find_library(matio matio.h)

# Only Boost's headers are used, and header-only packages of it ship no CMake config.
if(NOT TARGET Boost::headers)
  find_path(Boost_INCLUDE_DIR boost/asio/any_completion_handler.hpp REQUIRED)
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${Boost_INCLUDE_DIR})
endif()
