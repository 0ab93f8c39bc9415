// Public API.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "sim/base/code_table.h"
#include "sim/network/traffic.h"

namespace starling {

/// The code of each is its place here, counted from 1, so a new one goes at the end.
inline constexpr auto kBuiltinMessages =
    std::to_array<std::string_view>({"greeting",         "refusal",        "gradient_request",
                                     "gradient",         "swap_offer",     "swap_answer",
                                     "global_model",     "update",         "step_request",
                                     "examples_request", "examples",       "model_request",
                                     "acknowledgement",  "model",          "loss_request",
                                     "loss_report",      "key_request",    "public_keys",
                                     "neighbours_keys",  "sealed_shares",  "unmasking_request",
                                     "opened_shares",    "local_training", "result_request",
                                     "at_the_cut"});

constexpr MessageKind kind_named(std::string_view name) {
  const auto* const place = std::ranges::find(kBuiltinMessages, name);
  return place == kBuiltinMessages.end()
             ? code_named<MessageKind>(name)
             : static_cast<MessageKind>(place - kBuiltinMessages.begin() + 1);
}

/// Notes the name of a kind, which must be done while nothing runs.
MessageKind declare_message(std::string_view name);
/// Throws an InputError if two names that were declared have one code.
void require_distinct_message_kinds();
const std::string& name_of(MessageKind kind);

}  // namespace starling
