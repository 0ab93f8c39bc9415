target_sources(starling_experiments PRIVATE
  output/columns.cpp
  output/likeness.cpp
  output/study_notes.cpp
  output/target.cpp)
