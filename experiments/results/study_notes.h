#pragma once

#include "experiments/results/stored_study.h"

namespace starling {

/// What a run takes for granted that real devices may not have, in whole sentences.
std::vector<std::string> assumptions_of(const Plan& plan);

/// Something that a reader of the results should know.
struct Note {
  enum class Kind : std::uint8_t { kComparison, kWarning, kAssumption };

  Kind kind = Kind::kWarning;
  std::string words;
  std::vector<const StoredRun*> runs;  ///< Those that it concerns.
};

const char* name_of(Note::Kind kind);

/// Sentences on what limits the comparison of the study's settings with each other.
std::vector<std::string> limits_of_comparison(const StoredStudy& study);

/// Those sentences, then the runs' warnings and then their assumptions, each once.
std::vector<Note> notes_of(const StoredStudy& study);

/// What a study writes as notes.json.
std::string notes_json(const std::vector<Note>& notes);

}  // namespace starling
