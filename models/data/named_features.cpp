#include "models/data/named_features.h"

#include <algorithm>

namespace starling {
namespace {

const NamedInput* input_named(const std::vector<NamedInput>& inputs, const char* name) {
  const auto found = std::ranges::find(inputs, name, &NamedInput::name);
  return found == inputs.end() ? nullptr : &*found;
}

bool are_sequences(const std::vector<NamedInput>& inputs) {
  return !inputs.empty() && std::ranges::all_of(inputs, [&](const NamedInput& input) {
    return input.shape.size() == 1 && input.shape == inputs.front().shape;
  });
}

}  // namespace

Shape shape_of(const std::vector<NamedInput>& inputs) {
  if (are_sequences(inputs))
    return {1, static_cast<int>(inputs.size()), static_cast<int>(inputs.front().count)};
  return {static_cast<int>(inputs.back().offset + inputs.back().count)};
}

bool shift_labels(RawData& raw) {
  const std::int64_t window = raw.targets_each;
  if (!are_sequences(raw.named_inputs) || raw.train.shape.width != window) return false;
  const NamedInput* tokens = input_named(raw.named_inputs, "input_ids");
  const std::int64_t offset = tokens != nullptr ? tokens->offset : 0;
  for (const RawExamples* split : {&raw.train, &raw.test}) {
    for (std::int64_t at = 0; at < std::ssize(split->targets); ++at) {
      const float token =
          split->numbers[(at / window * split->shape.numbers()) + offset + (at % window)];
      if (split->targets[at] != token && split->targets[at] != kIgnoredTarget) return false;
    }
  }
  for (RawExamples* split : {&raw.train, &raw.test}) {
    for (auto row = split->targets.begin(); row != split->targets.end(); row += window)
      *std::shift_left(row, row + window, 1) = kIgnoredTarget;
  }
  return true;
}

void measure_lengths(Dataset& data) {
  const NamedInput* mask = input_named(data.columns, "attention_mask");
  if (mask == nullptr || !are_sequences(data.columns)) return;
  // A further sequence, such as a decoder's, may go on where the mask has ended.
  const auto follows_the_mask = [](const NamedInput& input) {
    return input.name == "attention_mask" || input.name == "token_type_ids" ||
           input.name == "position_ids";
  };
  if (std::ssize(data.columns) - std::ranges::count_if(data.columns, follows_the_mask) > 1) return;
  for (Split* split : {&data.train, &data.test}) {
    for (std::int64_t example = 0; example < split->size(); ++example) {
      const auto is_padding = [&](std::int64_t place) {
        return split->numbers[(example * data.shape.numbers()) + mask->offset + place] == 0 &&
               (data.task != TaskKind::kNextToken ||
                split->targets[(example * mask->count) + place] == kIgnoredTarget);
      };
      int length = data.shape.width;
      while (length > 0 && is_padding(length - 1)) --length;
      split->lengths.push_back(length);
    }
  }
}

}  // namespace starling
