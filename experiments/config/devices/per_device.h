#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sim/base/random.h"
#include "sim/contacts/roster.h"
#include "sim/settings/parameter.h"

namespace starling {

class Roster;

/// A device, as a group's values see it.
struct Member {
  std::uint64_t seed = 0;
  DeviceId id = kNobody;
  int place = 0;  ///< Within its group.
};

/// A group's value that is one option for all, `{cycle: [...]}` or `{choice: [...]}`.
class Options {
 public:
  Options() = default;
  /// `purpose` keys the random stream. `resolve` checks each option and returns its resolved form.
  Options(const Node& given, const std::string& path, std::string purpose,
          const std::function<Node(const Node& option, const std::string& path)>& resolve);

  std::size_t pick(const Member& member) const;
  const Node& resolved() const { return resolved_; }

 private:
  std::string purpose_;
  Node resolved_;
  std::size_t count_ = 1;
  bool random_ = false;
};

/// A group's number: Options, or `{uniform: [low, high]}`, `{normal: [mean, deviation]}` or
/// `{lognormal: [median, sigma]}`, or `{file: PATH, column: NAME, unit: UNIT}`.
/// Draws outside the parameter's range are made again.
class Spread {
 public:
  Spread() = default;
  Spread(const Node& given, const Parameter& parameter, const std::string& path);

  double at(const Member& member) const;
  bool has_file() const { return resolved_.find("file") != nullptr; }
  /// Reads the values of the group's devices from that file, and enters its hash in `inputs`.
  void read_file(const std::vector<DeviceId>& devices, Roster& roster,
                 std::map<std::string, std::string>& inputs);
  const Node& resolved() const { return resolved_; }

 private:
  void read_distribution(const Node& law, const std::string& path);
  double draw(Random& random) const;

  Parameter parameter_;
  Node resolved_;
  Options options_;
  std::string law_;
  std::vector<double> values_;     ///< The options, or the distribution's two parameters.
  std::vector<double> from_file_;  ///< By the place in the group.
  std::string path_;
};

/// The keys of `{file: PATH, column: NAME, unit: UNIT}`, for a group's key `parameter`.
Schema device_file_schema(const Parameter& parameter);

/// The value that such a table has for each of `devices`: by name, or by row if it has no names.
/// The file's hash goes into `inputs`.
std::vector<double> read_device_values(const Settings& settings, const Parameter& parameter,
                                       const std::vector<DeviceId>& devices, Roster& roster,
                                       std::map<std::string, std::string>& inputs);

}  // namespace starling
