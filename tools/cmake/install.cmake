include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/starling)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Starling)

# Starling::starling is for a program with its own main, and Starling::plugin for a --plugin.
add_library(starling_plugin INTERFACE)
target_link_libraries(starling_plugin INTERFACE Boost::headers torch)
target_compile_features(starling_plugin INTERFACE cxx_std_20)
target_include_directories(starling_plugin INTERFACE $<INSTALL_INTERFACE:${headers}>
  $<INSTALL_INTERFACE:${headers}/detail>)
add_library(starling_whole INTERFACE)
target_link_libraries(starling_whole INTERFACE starling_cli starling_plugin)
set_target_properties(starling_plugin PROPERTIES EXPORT_NAME plugin)
set_target_properties(starling_whole PROPERTIES EXPORT_NAME starling)

# The program finds libraries beside itself, as in a conda environment, then where they were built.
# CMake would pad a build's own search path with empty entries, which name the user's current folder.
set_target_properties(starling PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};${CMAKE_BUILD_RPATH};$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS starling)
if(TARGET starling_mpi)
  set_target_properties(starling_mpi PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN;${CMAKE_BUILD_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS starling_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
  target_link_options(starling_whole INTERFACE
    "$<INSTALL_INTERFACE:-Wl$<COMMA>-rpath$<COMMA>$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}>")
endif()
install(TARGETS starling_sim starling_models starling_cpu starling_torch starling_devices
  starling_experiments starling_cli starling_plugin starling_whole EXPORT Starling)
install(EXPORT Starling NAMESPACE Starling:: FILE StarlingTargets.cmake DESTINATION ${package})

# A header is public if its first line says so. The others go under detail, since public ones
# include some of them.
foreach(folder sim models devices experiments)
  file(GLOB_RECURSE folder_headers RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${folder}/*.h)
  foreach(header ${folder_headers})
    cmake_path(GET header PARENT_PATH place)
    file(STRINGS ${PROJECT_SOURCE_DIR}/${header} first_line LIMIT_COUNT 1)
    if(NOT first_line STREQUAL "// Public API.")
      set(place detail/${place})
    endif()
    install(FILES ${PROJECT_SOURCE_DIR}/${header} DESTINATION ${headers}/${place})
  endforeach()
endforeach()
install(FILES starling.h DESTINATION ${headers}/tools)
install(FILES ${PROJECT_BINARY_DIR}/include/experiments/starling_build.h DESTINATION ${headers})

configure_file(cmake/StarlingConfig.cmake.in StarlingConfig.cmake @ONLY)
write_basic_package_version_file(StarlingConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/StarlingConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/StarlingConfigVersion.cmake cmake/libraries.cmake DESTINATION ${package})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/docs
  DESTINATION ${CMAKE_INSTALL_DATADIR}/starling)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE setup/build.txt
  DESTINATION ${CMAKE_INSTALL_DATADIR}/starling)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME starling)
include(CPack)
