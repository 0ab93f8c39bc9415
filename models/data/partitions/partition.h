// Public API.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "models/data/dataset.h"
#include "sim/base/time.h"

namespace starling {

class Roster;

/// The devices that share one partition setting are its members.
struct PartitionContext {
  const Dataset* data = nullptr;
  int members = 0;
  std::uint64_t seed = 0;
  int devices = 0;    ///< In the whole run.
  int districts = 0;  ///< Of its contacts, if they have any.
  std::map<std::string, std::string>* inputs =
      nullptr;                     ///< Takes the SHA-256 of any file that is read.
  const Roster* roster = nullptr;  ///< The names that other files have given the devices.
};

/// The training examples of a device, which is the `member`th. It is pure, safe to call from any
/// thread, and stores little, so that idle devices cost nothing.
using Partition = std::function<ExampleIds(int member, DeviceId device)>;

using PartitionMaker = std::function<Partition(const Settings&, const PartitionContext&)>;
using PartitionRegistry = Registry<PartitionMaker>;

PartitionRegistry builtin_partitions();
void add_dealt_partitions(PartitionRegistry& registry);
void add_label_partitions(PartitionRegistry& registry);
void add_label_skew_partitions(PartitionRegistry& registry);

/// The partition in which member i has the examples `hands[i]`.
Partition partition_of_hands(std::vector<ExampleIds> hands);

/// Reads a list of distinct labels of `data`, and sorts it.
Labels read_labels(const Node& list, const Dataset& data, const std::string& path);

}  // namespace starling
