#include "experiments/views/replay.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "replay_assets.h"
#include "sim/base/errors.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr std::size_t kMostReplays = 64;

/// The replays of one page, and what it says of each. Those that it cannot show are named.
struct PageReplays {
  std::vector<Replay> replays;
  nlohmann::json labels = nlohmann::json::array();
  std::vector<std::string> missing;
  std::vector<std::string> damaged;
  std::size_t beyond_the_limit = 0;
};

PageReplays read_replays(const std::vector<std::pair<std::string, const StoredRun*>>& runs) {
  PageReplays page;
  for (const auto& [name, run] : runs) {
    const std::string path = run->folder + "/" + Replay::kFile;
    if (std::error_code unknown; !std::filesystem::exists(path, unknown)) {
      page.missing.push_back(name);
    } else if (page.replays.size() == kMostReplays) {
      ++page.beyond_the_limit;
    } else {
      try {
        page.replays.push_back(Replay::read(path));
        page.labels.push_back({{"name", name}, {"run", run->id}, {"seed", run->cell("seed")}});
      } catch (const InputError& error) {
        log_warning(text("{}; the report is without this replay", error.what()));
        page.damaged.push_back(name);
      }
    }
  }
  return page;
}

/// Gives each movement once, and notes in each label which of them is its run's.
std::vector<const Replay*> distinct_movements(PageReplays& page) {
  std::vector<const Replay*> distinct;
  for (std::size_t run = 0; run < page.replays.size(); ++run) {
    const Replay& replay = page.replays[run];
    const auto same = std::ranges::find(distinct, replay.movement, &Replay::movement);
    page.labels[run]["movement"] = same - distinct.begin();
    if (same == distinct.end()) distinct.push_back(&replay);
  }
  return distinct;
}

/// The runs share about four megabytes. Devices give way before time gets too coarse to follow.
ReplayLimits share_of_the_page(std::size_t runs, std::size_t movements) {
  constexpr ReplayLimits kWholePage{.places = 180'000, .scores = 120'000, .transfers = 60'000};
  constexpr std::size_t kFewestFrames = 100;
  constexpr std::size_t kFewestEvaluations = 12;
  ReplayLimits limits{.places = kWholePage.places / movements,
                      .scores = kWholePage.scores / runs,
                      .transfers = kWholePage.transfers / runs};
  limits.devices = std::min(limits.places / kFewestFrames, limits.scores / kFewestEvaluations);
  return limits;
}

}  // namespace

std::string replay_section(const std::vector<std::pair<std::string, const StoredRun*>>& runs) {
  PageReplays page = read_replays(runs);
  if (page.replays.empty() && page.damaged.empty()) return "";
  // Equal movements are thinned alike, so they stay equal.
  const std::vector<const Replay*> distinct = distinct_movements(page);
  std::vector<std::string> activities;
  for (Replay& replay : page.replays) {
    replay.thin(share_of_the_page(page.replays.size(), distinct.size()));
    activities.push_back(replay.activity_json());
  }
  std::vector<std::string> movements;
  for (const Replay* replay : distinct) movements.push_back(replay->movement_json());
  const nlohmann::json about{{"labels", page.labels},
                             {"missing", page.missing},
                             {"damaged", page.damaged},
                             {"beyond_the_limit", page.beyond_the_limit}};
  std::string data = text(R"({{"about":{},"movements":[{}],"activities":[{}]}})",
                          about.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace),
                          joined(movements, ","), joined(activities, ","));
  boost::replace_all(data, "<", "\\u003c");  // A setting's name must not end the script.
  return text(
      "<style>\n{}</style>\n{}<script id=\"replay-data\" type=\"application/json\">{}</script>\n"
      "<script>\n{}</script>\n",
      kReplayStyle, kReplayMarkup, data, kReplayScript);
}

}  // namespace starling
