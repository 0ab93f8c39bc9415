// Public API.
#pragma once

#include "devices/messaging/message.h"

// The messages that any device may send or answer.

namespace starling {

/// What the asker gets if its peer gives no answer.
struct Refusal {
  static constexpr std::string_view kName = "refusal";
};

/// For Contact::swap. A peer that offers nothing answers with its model in one of these.
struct ModelOffer {
  static constexpr std::string_view kName = "swap_offer";
  Weights model;
};

struct ModelAnswer {
  static constexpr std::string_view kName = "swap_answer";
  Weights model;
};

/// A model that is broadcast, or sent to a neighbour.
struct SharedModel {
  static constexpr std::string_view kName = "model";
  Weights model;
};

/// Asks a device for a model's mean loss on its own data. Device::serve answers it.
struct LossRequest {
  static constexpr std::string_view kName = "loss_request";
  Weights model;
};

struct LossReport {
  static constexpr std::string_view kName = "loss_report";
  LazyNumber loss;
};

/// What crosses the cut of a split model in one step: values and targets, or their gradient.
struct AtTheCut {
  static constexpr std::string_view kName = "at_the_cut";
  std::vector<Tensor> tensors;
  std::int64_t step = 0;
};

/// Asks a device for a copy of its data, which only an upper bound should. Device::serve answers.
struct ExamplesRequest {
  static constexpr std::string_view kName = "examples_request";
};

struct ExamplesCopy {
  static constexpr std::string_view kName = "examples";
  Examples examples;
};

}  // namespace starling
