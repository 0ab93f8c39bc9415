#include "models/data/examples_left_out.h"

#include <algorithm>
#include <set>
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
  for (RawExamples* split : {&raw.train, &raw.test, &raw.validation}) {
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

}  // namespace

Parameter signed_labels_parameter() {
  return {"signed_labels", Type::kFlag, kUnset,
          "A lone negative label, as in -1, 0 and 1, is a class, and not a mark for no label."};
}

void settle_unlabelled(RawData& raw, const Settings& settings, const std::string& source) {
  if (!raw.has_class_labels()) {
    if (settings.is_on("signed_labels")) settings.fail("signed_labels", "is for class labels");
    for (const RawExamples* scored : {&raw.test, &raw.validation})
      refuse_secret_targets(raw, *scored);
    for (const RawExamples* split : {&raw.train, &raw.test, &raw.validation})
      refuse_negative_listed_labels(raw, *split);
    return;
  }
  drop_ignored_labels(raw, source);
  for (const RawExamples* scored : {&raw.test, &raw.validation})
    refuse_secret_labels(raw, *scored, settings.is_on("signed_labels"));
  refuse_lone_negative_label(raw, settings);
}

}  // namespace starling
