cmake_minimum_required(VERSION 3.26)
project(Examples LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(Starling REQUIRED)

# Each is a plug-in, for: starling run CONFIG --plugin libcautious.so
foreach(name cautious by_loss private_head drift block_int8 lion)
  add_library(${name} MODULE ${name}.cpp)
  target_link_libraries(${name} PRIVATE Starling::plugin)
endforeach()

# The same code can be linked into a program of your own, with all of starling's commands.
add_executable(my_starling main.cpp $<TARGET_OBJECTS:cautious>)
target_link_libraries(my_starling PRIVATE Starling::starling)

add_executable(by_loss_test by_loss_test.cpp $<TARGET_OBJECTS:by_loss>)
target_link_libraries(by_loss_test PRIVATE Starling::starling)
