#include "experiments/results/manifest.h"

#include <array>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>
#include "devices/messaging/wire.h"
#include "experiments/cluster/machine.h"
#include "experiments/results/study_notes.h"
#include "experiments/version.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

using ResultJson = nlohmann::ordered_json;

std::string json_text(const ResultJson& json) {
  return json.dump(2, ' ', false, ResultJson::error_handler_t::replace) + '\n';
}

template <class Read>
auto read_json(const std::string& path, const Read& read)
    -> std::optional<decltype(read(ResultJson()))> {
  if (!std::filesystem::exists(path)) return std::nullopt;
  try {
    const ResultJson json = ResultJson::parse(read_bytes(path, std::size_t{1} << 28U));
    if (json.at("format_version").get<int>() > kResultsFormat)
      throw InputError(
          {path}, "it is from a later release of Starling, whose format this one does not know");
    return read(json);
  } catch (const ResultJson::exception&) {
    throw DamagedResult({path}, "it is damaged", "remove it, and --resume makes it again");
  }
}

constexpr std::array<std::string_view, 3> kEndings{"stop", "score", "early"};

Ending ending_of(const Plan& plan, const RunResult& result) {
  if (result.status != Status::kOk) return Ending::kEarly;
  if (result.totals.time >= plan.stop.time || result.totals.rounds == plan.stop.rounds)
    return Ending::kAtItsStop;
  for (const auto& [metric, target] : plan.stop.scores) {
    std::optional<double> score;
    if (result.scores) score = plan.evaluation.metrics.value(*result.scores, metric);
    if (result.extras.contains(metric)) score = result.extras.at(metric);
    if (score && reaches(metric, *score, target)) return Ending::kAtAScore;
  }
  return Ending::kEarly;
}

}  // namespace

std::vector<std::string> contents_of(const Plan& plan, bool dry_run) {
  std::vector<std::string> words{dry_run ? "traffic" : "scores"};
  for (const auto& [word, is_written] :
       {std::pair{"transfers", plan.output.transfers},
        {"contacts", plan.output.contacts},
        {"timeline", plan.output.timeline},
        {"tensorboard", plan.output.tensorboard},
        {"replay", plan.output.replay && plan.world.contacts->range().has_value()},
        {"final state", plan.output.most_final_state == std::numeric_limits<std::int64_t>::max()},
        {"models", plan.output.models},
        {"partition", plan.output.partition},
        {"all devices", plan.evaluation.lists_unevaluated_devices}}) {
    if (is_written) words.emplace_back(word);
  }
  return words;
}

std::string manifest_json(const Plan& plan, const std::string& id, const RunResult& result,
                          const RunConditions& how, const Extents& files) {
  ResultJson extents = ResultJson::object();
  for (const auto& [name, extent] : files)
    extents[name] = {{"bytes", extent.bytes}, {"lines", extent.lines}};
  ResultJson hardware{{"cpu", processor_name()}, {"device", how.device}, {"threads", how.threads}};
  if (how.ranks > 1) hardware["ranks"] = how.ranks;
  if (!how.dry_run && plan.compute.runs_in_windows()) {
    hardware["batch_memory"] = plan.compute.batch_memory;
    hardware["side_by_side"] = how.runs_side_by_side;
  }
  return json_text(
      {{"format_version", kResultsFormat},
       {"wire_version", kWireVersion},
       {"revision", kResultsRevision},
       {"run", id},
       {"fingerprint", plan.provenance.fingerprint},
       {"status", name_of(result.status)},
       {"error", result.error},
       {"ending", kEndings.at(static_cast<std::size_t>(ending_of(plan, result)))},
       {"kind_of_round", plan.world.kind_of_round()},
       {"warnings", how.warnings},
       {"assumptions", assumptions_of(plan)},
       {"dry_run", how.dry_run},
       {"contents", joined(contents_of(plan, how.dry_run))},
       {"build",
        {{"starling", starling_version()}, {"id", starling_build()}, {"backend", how.backend}}},
       {"hardware", hardware},
       {"inputs_sha256", plan.provenance.inputs},
       {"files", extents},
       {"started", text("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(how.started))},
       {"wall_seconds", how.wall_seconds},
       {"resumed", how.resumed}});
}

std::string profile_json(const Work& work, const RunProfile& profile) {
  const auto ratio = [](std::int64_t part, std::int64_t whole) {
    return whole == 0 ? ResultJson()
                      : ResultJson(static_cast<double>(part) / static_cast<double>(whole));
  };
  ResultJson untuned = ResultJson::array();
  double tuned_flops = work.flops;
  for (const auto& [obstacle, flops] : work.untuned_flops) {
    untuned.push_back({{"what", obstacle.what}, {"why", obstacle.why}, {"flops", flops}});
    tuned_flops -= flops;
  }
  ResultJson unbatched = ResultJson::array();
  for (const auto& [what, why] : work.unbatched)
    unbatched.push_back({{"what", what}, {"why", why}});
  ResultJson predictions = ResultJson::array();
  for (const auto& [cluster, seconds, bound] : profile.predictions) {
    predictions.push_back({{"ranks", cluster.ranks},
                           {"cores_each", cluster.cores},
                           {"bits_per_second", cluster.bits_per_second},
                           {"predicted_seconds", seconds},
                           {"bound", bound}});
  }
  return json_text({{"format_version", kResultsFormat},
                    {"steps", work.steps},
                    {"training_passes", work.passes},
                    {"steps_per_pass", ratio(work.steps, work.passes)},
                    {"steps_of_other_runs", work.steps_of_other_runs},
                    {"examples", work.examples},
                    {"padding", work.padding},
                    {"padding_share", ratio(work.padding, work.examples + work.padding)},
                    {"flops", work.flops},
                    {"tuned_flops", tuned_flops},
                    {"untuned", untuned},
                    {"unbatched", unbatched},
                    {"moved_values", profile.moved_values},
                    {"moved_bytes", profile.moved_bytes},
                    {"predictions", predictions}});
}

std::optional<StoredManifest> read_manifest(const std::string& run_folder) {
  return read_json(run_folder + "/manifest.json", [](const ResultJson& json) {
    StoredManifest manifest{json.at("status"),         {},
                            json.at("build").at("id"), json.at("dry_run"),
                            json.at("fingerprint"),    json.at("inputs_sha256")};
    for (const std::string& word : split(json.at("contents").get<std::string>(), ','))
      manifest.contents.emplace_back(trimmed(word));
    manifest.revision = json.value("revision", 1);
    manifest.ending = static_cast<Ending>(
        std::ranges::find(kEndings, json.value("ending", "stop")) - kEndings.begin());
    manifest.kind_of_round = json.value("kind_of_round", "");
    manifest.warnings = json.value("warnings", std::vector<std::string>());
    manifest.assumptions = json.value("assumptions", std::vector<std::string>());
    const ResultJson files = json.value("files", ResultJson::object());
    for (const auto& [name, extent] : files.items())
      manifest.files[name] = {extent.at("bytes"), extent.at("lines")};
    return manifest;
  });
}

bool holds_final_run(const std::string& run_folder) {
  try {
    const std::optional<StoredManifest> manifest = read_manifest(run_folder);
    return manifest && manifest->is_final();
  } catch (const DamagedResult&) {
    return true;
  }
}

std::string StudyIndex::to_json() const {
  ResultJson json{{"format_version", kResultsFormat},
                  {"revision", revision},
                  {"name", name},
                  {"swept_keys", swept_keys}};
  if (target_accuracy) json["target_accuracy"] = *target_accuracy;
  for (const Run& run : runs)
    json["runs"].push_back({{"id", run.id}, {"swept_values", run.swept_values}});
  return json_text(json);
}

std::optional<StudyIndex> StudyIndex::read(const std::string& folder) {
  return read_json(folder + "/study.json", [&](const ResultJson& json) {
    StudyIndex index{.name = json.at("name"), .swept_keys = json.at("swept_keys")};
    index.revision = json.value("revision", 1);
    if (json.contains("target_accuracy"))
      index.target_accuracy = json["target_accuracy"].get<double>();
    for (const ResultJson& run : json.at("runs")) {
      const Run& added = index.runs.emplace_back(run.at("id"), run.at("swept_values"));
      if (added.id != slug(added.id) || added.swept_values.size() != index.swept_keys.size())
        throw InputError({folder + "/study.json"},
                         "it lists a run that Starling could not have made");
    }
    return index;
  });
}

}  // namespace starling
