#pragma once

#include <filesystem>
#include <optional>

namespace starling {

/// The tightest limits of this process's control groups and of all those above them. Schedulers and
/// containers set theirs this way.
struct ControlGroupLimits {
  std::optional<double> cores;
  std::optional<double> bytes;
};

/// It knows both versions of cgroups. `root` is where /proc and the mounts are.
ControlGroupLimits control_group_limits(const std::filesystem::path& root = "/");

}  // namespace starling
