# It is part of Starling's build where Arrow is installed, and can also be built alone.
cmake_minimum_required(VERSION 3.26)
project(StarlingParquet LANGUAGES CXX)
find_package(Parquet REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(starling-parquet parquet_rows.cpp)
target_compile_features(starling-parquet PRIVATE cxx_std_20)
target_include_directories(starling-parquet PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
target_link_libraries(starling-parquet PRIVATE Parquet::parquet_shared nlohmann_json::nlohmann_json)
# Arrow's own dependencies are found where it is.
target_link_options(starling-parquet PRIVATE LINKER:--allow-shlib-undefined)
set_target_properties(starling-parquet PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS starling-parquet)
