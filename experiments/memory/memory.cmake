target_sources(starling_experiments PRIVATE
  memory/op_memory.cpp
  memory/rehearsal.cpp
  memory/study_memory.cpp)
