cmake_minimum_required(VERSION 3.26)
project(Cautious LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Starling REQUIRED)

# For: starling run CONFIG --plugin libcautious.so
add_library(cautious MODULE cautious.cpp)
target_link_libraries(cautious PRIVATE Starling::plugin)

# Or as a program of your own, with all of starling's commands.
add_executable(my_starling main.cpp cautious.cpp)
target_link_libraries(my_starling PRIVATE Starling::starling)
