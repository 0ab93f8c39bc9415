#include "experiments/results/study_notes.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include "experiments/config/plan/fingerprint.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

std::string knowledge_in_words(const DurationKnowledge& knowledge) {
  if (knowledge.kind == DurationKnowledge::Kind::kExact)
    return "Devices know exactly how long each contact will last (contacts.duration_known).";
  if (knowledge.kind == DurationKnowledge::Kind::kNoisy)
    return text(
        "Devices are told how long each contact will last, with an error of {} in the logarithm "
        "(contacts.duration_known).",
        knowledge.error);
  return text("Devices do not know how long a contact will last, and {} (contacts.duration_known).",
              knowledge.history == 0 ? "expect no end" : "guess it from earlier ones");
}

bool have_the_same_seeds(const StoredStudy& study) {
  std::map<std::vector<std::string>, std::set<std::string>> seeds;
  for (const StoredRun& run : study.runs)
    seeds[study.setting_of(run.swept_values)].insert(run.cell("seed"));
  return std::ranges::all_of(
      seeds, [&](const auto& setting) { return setting.second == seeds.begin()->second; });
}

}  // namespace

std::vector<std::string> assumptions_of(const Plan& plan) {
  const WorldPlan& world = plan.world;
  std::vector<std::string> sentences;
  // Without a server, only permanent links make rounds, and those never end.
  const bool has_timed_contacts =
      world.has_server() ? std::ssize(world.federation.clients) < world.devices->count()
                         : world.kind_of_round().empty();
  if (has_timed_contacts) sentences.push_back(knowledge_in_words(world.duration_knowledge));
  const Node* reach = plan.resolved.find("server")->find("reach");
  if (world.has_server() && (reach == nullptr || reach->is("always"))) {
    sentences.emplace_back(
        "A server always reaches its clients while they are online, wherever they are "
        "(server.reach).");
  }
  const Architecture& models = plan.problem.architecture;
  const auto runs_in_python = [&](int size) {
    return models.at(size).graph && !models.at(size).graph->training.why_eager().empty();
  };
  if (std::ranges::any_of(std::views::iota(1, models.last_size() + 1), runs_in_python)) {
    sentences.emplace_back(
        "Each step of a module that runs in Python is charged the mean FLOPs of some trial passes, "
        "whichever branches it takes.");
  }
  return sentences;
}

const char* name_of(Note::Kind kind) {
  if (kind == Note::Kind::kComparison) return "comparison";
  return kind == Note::Kind::kWarning ? "warning" : "assumption";
}

std::vector<std::string> limits_of_comparison(const StoredStudy& study) {
  std::vector<std::string> sentences;
  if (study.index.revision != kResultsRevision) {
    sentences.push_back(
        text("These results are of revision {}, and this Starling makes revision {}, in which some "
             "numbers mean something else. CHANGELOG.md says which to run again.",
             study.index.revision, kResultsRevision));
  }
  std::set<std::string> main_scores;
  for (const StoredRun& run : study.runs) main_scores.insert(run.main_metric());
  if (main_scores.size() > 1) {
    sentences.push_back(
        text("The settings have different main scores ({}). All are compared by {}, where they "
             "have it; summary.csv has the others.",
             joined({main_scores.begin(), main_scores.end()}), study.main_metric()));
  }
  if (!have_the_same_seeds(study)) {
    sentences.emplace_back(
        "The settings do not all have the same seeds, so their means also differ by the draw. "
        "The paired differences use the seeds that both have.");
  }
  if (!study.unswept_differences.empty()) {
    sentences.push_back(text("The merged studies also differ in {}, which the tables do not show.",
                             joined(study.unswept_differences)));
  }
  return sentences;
}

std::vector<Note> notes_of(const StoredStudy& study) {
  std::vector<Note> notes;
  for (std::string& sentence : limits_of_comparison(study)) {
    Note& note = notes.emplace_back(Note::Kind::kComparison, std::move(sentence));
    for (const StoredRun& run : study.runs) note.runs.push_back(&run);
  }
  const auto gather = [&](Note::Kind kind, std::vector<std::string> StoredManifest::* list) {
    std::map<std::string, std::size_t> place_of;
    for (const StoredRun& run : study.runs) {
      for (const std::string& words : run.manifest.*list) {
        const auto [place, is_new] = place_of.emplace(words, notes.size());
        if (is_new) notes.push_back({kind, words});
        notes[place->second].runs.push_back(&run);
      }
    }
  };
  gather(Note::Kind::kWarning, &StoredManifest::warnings);
  gather(Note::Kind::kAssumption, &StoredManifest::assumptions);
  return notes;
}

std::string notes_json(const std::vector<Note>& notes) {
  nlohmann::ordered_json all = nlohmann::ordered_json::array();
  for (const Note& note : notes) {
    std::vector<std::string> ids;
    for (const StoredRun* run : note.runs) ids.push_back(run->id);
    all.push_back({{"kind", name_of(note.kind)}, {"text", note.words}, {"runs", ids}});
  }
  return all.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace starling
