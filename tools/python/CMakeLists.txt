# The package is laid out in the build folder, from where it can be imported as it is.
set(package ${PROJECT_BINARY_DIR}/python/starling)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS binding)
file(GLOB binding binding/*.cpp)
nanobind_add_module(_core NB_DOMAIN starling NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding})
target_link_libraries(_core PRIVATE starling_cli)
# Its own calls stay direct, although plug-ins may call its functions too.
target_link_options(_core PRIVATE LINKER:-Bsymbolic-functions LINKER:--disable-new-dtags)
set_target_properties(_core PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package}
  LINK_LIBRARY_OVERRIDE ${starling_whole_archives})
if(TARGET starling_mpi)
  add_dependencies(_core starling_mpi)
  set_property(TARGET _core APPEND PROPERTY BUILD_RPATH ${PROJECT_BINARY_DIR})
endif()
# nanobind's own sources are neither ours to lint, nor written to be compiled in groups.
get_directory_property(nanobind_library BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM nanobind_library _core)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(${nanobind_library} PRIVATE -w)

file(CONFIGURE OUTPUT ${package}/_build.py CONTENT [[
VERSION = "@PROJECT_VERSION@"
PYTORCH = "@Torch_VERSION@"
]])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS starling starling/_code starling/_export)
file(MAKE_DIRECTORY ${package}/_code ${package}/_export)
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/starling
  starling/*.py starling/*.pyi starling/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/starling/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(FILES ${package}/_build.py DESTINATION starling COMPONENT wheel)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/docs
    DESTINATION starling/share COMPONENT wheel)
  install(CODE "execute_process(COMMAND \"${Python_EXECUTABLE}\" -B
    \"${PROJECT_SOURCE_DIR}/tools/packaging/fill_wheel.py\" --module \"$<TARGET_FILE:_core>\"
    --toolchain \"${STARLING_TOOLCHAIN}\" --patchelf \"${STARLING_PATCHELF}\"
    --package \"\${CMAKE_INSTALL_PREFIX}/starling\" COMMAND_ERROR_IS_FATAL ANY)" COMPONENT wheel)
endif()
