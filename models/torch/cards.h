#pragma once

#include <c10/core/DeviceType.h>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>
#include "models/problem.h"

namespace starling {

/// The accelerators of one type on this machine. See Compute for what each call gives.
class Cards {
 public:
  explicit Cards(c10::DeviceType type) : type_(type) {}

  std::string resolve(const std::string& wanted, int rank);
  std::vector<std::string> usable();
  std::vector<std::string> describe();
  static double free_memory(const std::string& device);

 private:
  int count() const;
  std::string name(std::int64_t card) const;
  std::string why_there_are_none() const;
  /// Runs a kernel on the card, and gives the cause if that fails. A card is tried once, and only
  /// when it is wanted, since trying it takes some of its memory.
  const std::optional<std::string>& fault(std::int64_t card);

  c10::DeviceType type_;
  std::mutex mutex_;
  std::map<std::int64_t, std::optional<std::string>> faults_;
};

/// As torch_compute(), with cards of this type in place of CUDA's.
Compute torch_compute_on(c10::DeviceType card_type);

}  // namespace starling
