add_library(starling_cli STATIC
  cli/command_line.cpp
  cli/describe_command.cpp
  cli/progress_bar.cpp
  cli/run_command.cpp)
starling_layer(starling_cli tools)
target_link_libraries(starling_cli
  PUBLIC starling_experiments
  PRIVATE CLI11::CLI11 indicators::indicators)

add_executable(starling cli/main.cpp)
target_link_libraries(starling PRIVATE starling_cli starling_torch)
set_target_properties(starling PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
