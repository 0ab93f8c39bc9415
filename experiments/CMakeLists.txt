add_library(starling_experiments STATIC version.cpp)
starling_sources(starling_experiments config import memory run cluster results report views study)
starling_layer(starling_experiments experiments)
target_link_libraries(starling_experiments
  PUBLIC starling_devices
  PRIVATE yaml-cpp::yaml-cpp $<BUILD_LOCAL_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${CMAKE_DL_LIBS})

set(generated ${PROJECT_BINARY_DIR}/include/experiments)
file(GLOB_RECURSE product_sources ../sim/* ../models/* ../devices/* *)
add_custom_command(OUTPUT ${generated}/starling_build.h
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${generated}/starling_build.h
    -DVERSION=${PROJECT_VERSION}
    "-DTOOLS=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, LibTorch ${Torch_VERSION}"
    -P ${PROJECT_SOURCE_DIR}/tools/cmake/build_id.cmake
  DEPENDS ${product_sources} VERBATIM)
target_sources(starling_experiments PRIVATE ${generated}/starling_build.h)
# That header changes with every edit, so its reader is compiled on its own.
set_source_files_properties(version.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(report/report.cmake)
include(views/views.cmake)
