set(split_sources
  agenda.cpp
  dispatcher.cpp
  forecast.cpp
  holdings.cpp
  homes.cpp
  letters.cpp
  op_history.cpp
  ownership.cpp
  placer.cpp
  split_executor.cpp
  waves.cpp
  worker.cpp)
list(TRANSFORM split_sources PREPEND split/)
target_sources(starling_sim PRIVATE ${split_sources})
