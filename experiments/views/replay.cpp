#include "experiments/views/replay.h"

#include <zlib.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "sim/base/errors.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ReplayMovement, devices, frames_ms, origin_m, unit_m, places)

namespace {

constexpr int kReplayFormat = 1;

std::string gzipped(std::string bytes) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);  // With that much room, one call does it all.
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

/// Keeps at most `most` groups of `width` items: the first, the last, and others evenly between.
template <class Item>
void keep_evenly(std::vector<Item>& items, std::size_t most, std::size_t width = 1) {
  const std::size_t groups = items.size() / width;
  if (groups <= most) return;
  const std::size_t stride = ((groups - 2) / (std::max<std::size_t>(most, 2) - 1)) + 1;
  std::vector<Item> kept;
  for (std::size_t item = 0; item < items.size(); ++item) {
    const std::size_t group = item / width;
    if (group % stride == 0 || group == groups - 1) kept.push_back(std::move(items[item]));
  }
  items = std::move(kept);
}

Replay replay_from(const nlohmann::json& activity) {
  Replay replay{.range_m = activity.at("range_m"),
                .metric = activity.at("metric"),
                .evaluations_ms = activity.at("evaluations_ms"),
                .all_devices = activity.at("all_devices"),
                .all_evaluations = activity.at("all_evaluations"),
                .all_transfers = activity.at("all_transfers")};
  for (const nlohmann::json& row : activity.at("scores")) {
    std::vector<double>& scores = replay.scores.emplace_back();
    for (const nlohmann::json& score : row)
      scores.push_back(score.is_null() ? std::nan("") : score.get<double>());
  }
  for (const nlohmann::json& row : activity.at("transfers"))
    replay.transfers.push_back({row.at(0), row.at(1), row.at(2), row.at(3), row.at(4)});
  return replay;
}

bool fits_together(const Replay& replay) {
  const ReplayMovement& movement = replay.movement;
  const auto is_table = [](const auto& table, std::size_t rows, std::size_t columns) {
    return table.size() == rows &&
           std::ranges::all_of(table, [&](const auto& row) { return row.size() == columns; });
  };
  const auto has_known_ends = [&](const ReplayTransfer& transfer) {
    return transfer.from >= 0 &&
           std::max(transfer.from, transfer.to) < std::ssize(movement.devices);
  };
  return !movement.devices.empty() && !movement.frames_ms.empty() &&
         is_table(movement.places, movement.devices.size(), 2 * movement.frames_ms.size()) &&
         is_table(replay.scores, replay.evaluations_ms.size(), movement.devices.size()) &&
         std::ranges::all_of(replay.transfers, has_known_ends);
}

}  // namespace

Replay Replay::read(const std::string& path) {
  constexpr std::size_t kMostBytes = std::size_t{16} << 20U;
  try {
    const auto json = nlohmann::json::parse(read_bytes(path, kMostBytes));
    if (json.at("format_version") != kReplayFormat)
      throw InputError({path}, "it is in a format that this release does not know");
    Replay replay = replay_from(json.at("activity"));
    json.at("movement").get_to(replay.movement);
    if (!fits_together(replay)) throw InputError({path}, "its parts do not fit together");
    return replay;
  } catch (const nlohmann::json::exception&) {
    throw InputError({path}, "it is damaged");
  }
}

void Replay::write(const std::string& path) const {
  write_whole(path, gzipped(text(R"({{"format_version":{},"movement":{},"activity":{}}})",
                                 kReplayFormat, movement_json(), activity_json())));
}

void Replay::thin(const ReplayLimits& limits) {
  const std::size_t shown = std::min(movement.devices.size(), limits.devices);
  movement.devices.resize(shown);
  movement.places.resize(shown);
  keep_evenly(movement.frames_ms, limits.places / shown);
  for (std::vector<int>& track : movement.places) keep_evenly(track, limits.places / shown, 2);

  keep_evenly(evaluations_ms, limits.scores / shown);
  keep_evenly(scores, limits.scores / shown);
  for (std::vector<double>& row : scores) row.resize(shown);

  const auto is_left_out = [&](int device) { return device >= static_cast<int>(shown); };
  std::erase_if(transfers, [&](const ReplayTransfer& one) { return is_left_out(one.from); });
  transfers.resize(std::min(transfers.size(), limits.transfers));
  for (ReplayTransfer& transfer : transfers) {
    if (is_left_out(transfer.to)) transfer.to = ReplayTransfer::kNotShown;
  }
}

std::string Replay::movement_json() const { return nlohmann::json(movement).dump(); }

std::string Replay::activity_json() const {
  nlohmann::json rows = nlohmann::json::array();
  for (const auto& [start_ms, duration_ms, from, to, outcome] : transfers)
    rows.emplace_back(std::array<std::int64_t, 5>{start_ms, duration_ms, from, to, outcome});
  return nlohmann::json{{"range_m", range_m},
                        {"metric", metric},
                        {"evaluations_ms", evaluations_ms},
                        {"scores", scores},
                        {"transfers", std::move(rows)},
                        {"all_devices", all_devices},
                        {"all_evaluations", all_evaluations},
                        {"all_transfers", all_transfers}}
      .dump();
}

}  // namespace starling
