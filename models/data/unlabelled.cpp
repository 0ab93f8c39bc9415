#include <algorithm>
#include <set>
#include <span>

#include "models/data/examples_left_out.h"
#include "models/data/task_setting.h"
#include "sim/base/log.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

constexpr const char* kSecretSplit =
    "a split whose labels are kept secret cannot be scored, so leave it out, or give a labelled "
    "one in data.test_path";

void drop_ignored_labels(RawData& raw, const std::string& source) {
  DeviceNames kept;
  std::vector<int> renumbered;
  for (int label = 0; label < raw.labels.size(); ++label) {
    const bool is_ignored = raw.labels.number(label) == kIgnoredTarget;
    renumbered.push_back(is_ignored ? kNobody : kept.index_of(raw.labels.name(label)));
  }
  if (kept.size() == raw.labels.size()) return;
  raw.labels = std::move(kept);
  std::int64_t dropped = 0;
  std::vector<RawExamples*> splits = raw.other_splits();
  splits.insert(splits.begin(), &raw.train);
  for (RawExamples* split : splits) {
    ExampleIds labelled;
    for (ExampleId example = 0; example < split->size(); ++example) {
      int& label = split->labels[example];
      label = renumbered[label];
      if (label != kNobody) labelled.push_back(example);
    }
    if (std::ssize(labelled) == split->size()) continue;
    if (labelled.empty()) {
      throw InputError(split->place_of(0),
                       text("its label is -100, as all in its split are; {}", kSecretSplit));
    }
    dropped += split->size() - std::ssize(labelled);
    *split = split->select(labelled);
  }
  log_warning(text("{}: {} examples have the label -100, and are left out", source, dropped));
}

bool is_negative_label(const RawData& raw, int label) {
  return raw.labels.number(label).value_or(0) < 0;
}

template <class Value>
bool is_one_value(const std::vector<Value>& values) {
  return values.size() > 1 && std::ranges::count(values, values.front()) == std::ssize(values);
}

void refuse_secret_labels(const RawData& raw, const RawExamples& scored, bool are_signed) {
  const std::set<int> trained(raw.train.labels.begin(), raw.train.labels.end());
  const bool is_constant = is_one_value(scored.labels);
  for (ExampleId example = 0; example < scored.size(); ++example) {
    const int label = scored.labels[example];
    const bool is_negative = !are_signed && is_negative_label(raw, label);
    const bool is_untrained = !trained.contains(label);
    if (!(is_untrained && (is_negative || is_constant)) && !(is_negative && is_constant)) continue;
    throw InputError(
        scored.place_of(example),
        text("its label is {}, which {}; {}", quote(raw.labels.name(label)),
             is_untrained ? "no training example has" : "all in its split have", kSecretSplit));
  }
}

/// One negative label beside others mostly marks examples that nobody has labelled, unless the
/// classes are -1 and 1.
void refuse_lone_negative_label(const RawData& raw, const Settings& settings) {
  std::vector<int> negative;
  for (int label = 0; label < raw.labels.size(); ++label) {
    if (is_negative_label(raw, label)) negative.push_back(label);
  }
  if (settings.is_on("signed_labels")) {
    if (negative.empty()) settings.fail("signed_labels", "has no effect, as no label is negative");
    return;
  }
  if (negative.size() != 1) return;
  const int label = negative.front();
  if (raw.labels.size() == 2 && raw.labels.number(label) == -1 && raw.labels.number(1 - label) == 1)
    return;
  const std::vector<int>& labels = raw.train.labels;
  throw InputError(raw.train.place_of(std::ranges::find(labels, label) - labels.begin()),
                   text("its label is {}, which mostly means that it has none. Label such examples "
                        "-100 to leave them out or, if this is a class, set data.signed_labels to "
                        "true",
                        raw.labels.name(label)));
}

void refuse_secret_targets(const RawData& raw, const RawExamples& scored) {
  const std::vector<float>& targets = scored.targets;
  if (!is_one_value(targets) || targets.front() >= 0 ||
      std::ranges::count(raw.train.targets, targets.front()) > 0)
    return;
  throw InputError(scored.place_of(0),
                   text("its target is {}, as all in its split are, and no training example's; {}",
                        targets.front(), kSecretSplit));
}

void refuse_negative_listed_labels(const RawData& raw, const RawExamples& split) {
  for (ExampleId example = 0; example < std::ssize(split.label_lists); ++example) {
    for (const int label : split.label_lists[example]) {
      if (!is_negative_label(raw, label)) continue;
      throw InputError(split.place_of(example),
                       text("it lists the label {}, which stands for an unknown one; leave out "
                            "such examples, or give that label a name",
                            raw.labels.name(label)));
    }
  }
}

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

Parameter signed_labels_parameter() {
  return {"signed_labels", Type::kFlag, kUnset,
          "A lone negative label, as in -1, 0 and 1, is a class, and not a mark for no label."};
}

void settle_unlabelled(RawData& raw, const Settings& settings, const std::string& source) {
  if (!raw.has_class_labels()) {
    if (settings.is_on("signed_labels")) settings.fail("signed_labels", "is for class labels");
    for (const RawExamples* scored : raw.other_splits()) refuse_secret_targets(raw, *scored);
    refuse_negative_listed_labels(raw, raw.train);
    for (const RawExamples* split : raw.other_splits()) refuse_negative_listed_labels(raw, *split);
    return;
  }
  drop_ignored_labels(raw, source);
  for (const RawExamples* scored : raw.other_splits())
    refuse_secret_labels(raw, *scored, settings.is_on("signed_labels"));
  refuse_lone_negative_label(raw, settings);
}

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
