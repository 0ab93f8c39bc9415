#include "models/data/examples_left_out.h"

#include <algorithm>
#include <span>
#include "models/data/task_setting.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

/// Padding stands in runs at the ends of rows, and hardly anywhere else.
std::optional<float> apparent_padding(const std::vector<float>& targets, std::int64_t window) {
  struct Runs {
    std::int64_t count = 0, tokens = 0;
  };
  std::map<float, Runs> at_ends;
  for (auto first = targets.begin(); first != targets.end(); first += window) {
    const std::span row(first, window);
    const auto note_run = [&](const auto& from, const auto& to) {
      const auto end = std::find_if(from, to, [&](float token) { return token != *from; });
      if (end == to || *from == kIgnoredTarget) return;
      ++at_ends[*from].count;
      at_ends[*from].tokens += end - from;
    };
    note_run(row.begin(), row.end());
    note_run(row.rbegin(), row.rend());
  }
  // Rows that hold only one token say nothing for or against it.
  std::map<float, std::int64_t> anywhere;
  std::erase_if(at_ends, [&](const auto& entry) {
    const Runs& runs = entry.second;
    return runs.count < 3 || 2 * runs.tokens < 3 * runs.count;
  });
  for (auto first = targets.begin(); !at_ends.empty() && first != targets.end(); first += window) {
    if (std::count(first, first + window, *first) == window) continue;
    for (const auto& [token, runs] : at_ends)
      anywhere[token] += std::count(first, first + window, token);
  }
  for (const auto& [token, runs] : at_ends) {
    if (5 * runs.tokens >= 4 * anywhere[token]) return token;
  }
  return std::nullopt;
}

void replace_padding(RawData& raw, const Settings& settings) {
  const auto padding = static_cast<float>(settings.integer("padding"));
  bool is_used = false;
  for (RawExamples* split : {&raw.train, &raw.test}) {
    is_used = is_used || std::ranges::count(split->targets, padding) > 0 ||
              std::ranges::count(split->numbers, padding) > 0;
    std::ranges::replace(split->targets, padding, static_cast<float>(kIgnoredTarget));
  }
  if (!is_used) settings.fail("padding", "is a token that no example has; set it to none");
}

}  // namespace

Parameter padding_parameter() {
  return {"padding",
          Type::kInteger,
          kUnset,
          "The token that is padding. Like a target of -100, it is left out of loss and scores. "
          "Rows that look padded need this key, and none says that they are not.",
          from_to(-1e6, 1e6),
          one_of("none")};
}

void leave_out_padding(RawData& raw, const Settings& settings, const std::string& source) {
  const TaskKind task = task_in(settings);
  const bool has_ids = raw.targets_each > 0 && raw.description.tokens.empty() &&
                       (task == TaskKind::kNextToken || task == TaskKind::kCustom);
  if (settings.has("padding")) {
    if (!has_ids)
      settings.fail("padding", "is for targets that are token ids, under next-token or custom");
    if (settings.is("padding", "none")) return;
    replace_padding(raw, settings);
  }
  // A custom task's own loss may know its padding.
  if (!has_ids || task != TaskKind::kNextToken) return;
  for (const RawExamples* split : {&raw.train, &raw.test}) {
    if (split->size() > 0 && std::ranges::all_of(split->targets, [](float target) {
          return target == kIgnoredTarget;
        })) {
      throw InputError({source}, text("all of its {} targets are padding or -100",
                                      split == &raw.train ? "training" : "test"));
    }
    if (settings.has("padding")) continue;
    if (const std::optional<float> token = apparent_padding(split->targets, raw.targets_each)) {
      throw InputError({source}, text("its rows look padded with the token {0}, which would be "
                                      "trained on and scored; set data.padding to {0} or, if it is "
                                      "a real token, to none",
                                      static_cast<std::int64_t>(*token)));
    }
  }
}

}  // namespace starling
