// Public API.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace starling {

/// What a model is asked to do, which decides its loss and its metrics.
enum class TaskKind : std::uint8_t {
  kClassification,  ///< One label an example. The loss is the cross-entropy.
  kMultiLabel,      ///< Any number of labels. The loss is their mean binary cross-entropy.
  kRegression,      ///< One or more numbers. The loss is their mean squared error.
  kNextToken,       ///< The token after each of a window's. The loss is their mean cross-entropy.
  kCustom,          ///< The user's module computes the loss from an input and its target.
};

/// As a config's `task` spells them, in that order.
inline constexpr std::array<std::string_view, 5> kTaskNames{"classification", "multi-label",
                                                            "regression", "next-token", "custom"};

/// A target that is left out of the loss and of all scores, as with PyTorch's ignore_index. Only
/// kNextToken and kCustom have such targets.
inline constexpr int kIgnoredTarget = -100;

inline std::string_view name_of(TaskKind task) {
  return kTaskNames.at(static_cast<std::size_t>(task));
}

}  // namespace starling
