// Public API.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sim/base/time.h"
#include "sim/contacts/point.h"
#include "sim/settings/registry.h"

namespace starling {

/// Two devices are in range during [start, end].
struct Encounter {
  DeviceId a = kNobody;
  DeviceId b = kNobody;
  Time start = 0;
  Time end = 0;

  bool operator==(const Encounter&) const = default;
};

using Edge = std::pair<DeviceId, DeviceId>;

/// Where one device is, or nothing while it is absent. The times that it is asked must not go back.
using Track = std::function<std::optional<Point>(Time)>;

/// Who can talk to whom in one run: either timed encounters, or permanent links used in rounds.
struct ContactSchedule {
  using Next = std::function<std::optional<Encounter>()>;

  /// The next encounter in order of start; empty after the last.
  Next next;
  Time end = kNever;       ///< When a run without a stop.time ends. Encounters may outlast it.
  std::int64_t count = 0;  ///< How many there will be, if that is known.
  std::function<std::vector<Edge>(std::int64_t round)> links;
  bool links_change = false;
  bool is_directed = false;  ///< A link carries messages only from its first device to its second.
  /// Gives a new track at each call. It is unset if the devices have no places.
  std::function<Track(DeviceId)> track_of;
  /// The start of a device's first contact in a trace, or its first position in a file of movement.
  /// It is kNever for one that never appears. It is unset if all are there from time 0.
  std::function<Time(DeviceId)> first_appearance;
  /// Set it if `next` is slow, and shares nothing with the rest. A spare thread then calls it.
  bool may_run_ahead = false;
};

/// Gives what `next` gives, and throws where that throws, but calls it ahead on another thread.
ContactSchedule::Next run_ahead(ContactSchedule::Next next);

/// What a run tells its contacts. It holds nothing about strategies but whether there is a server.
struct ContactContext {
  std::uint64_t seed = 0;
  int devices = 0;
  /// No encounter that starts later is needed. It must change none of those that start by then.
  Time stop = kNever;
  bool has_server = false;
};

/// A config's `contacts`, read and checked. Runs that differ only in their context share one.
class ContactPlan {
 public:
  virtual ~ContactPlan() = default;

  /// How many devices it names, if it names them.
  virtual std::optional<int> devices() const { return std::nullopt; }
  /// The id that each name in its file has in a run of this many devices.
  virtual std::map<std::string, DeviceId> ids(int /*devices*/) const { return {}; }
  /// The time in its file that is time 0.
  virtual std::optional<Time> origin() const { return std::nullopt; }
  /// How many home districts it has, if any.
  virtual int districts() const { return 0; }
  /// The distance within which its devices are in contact, if they have places.
  virtual std::optional<double> range() const { return std::nullopt; }
  /// The SHA-256 of each file that it read, by path.
  virtual std::map<std::string, std::string> inputs() const { return {}; }
  /// The plan must outlive the schedule. Throws an InputError if the context does not suit it.
  virtual ContactSchedule open(const ContactContext& context) const = 0;
};

using ContactMaker = std::function<std::shared_ptr<const ContactPlan>(const Settings&)>;
using ContactRegistry = Registry<ContactMaker>;

/// The registry with every built-in kind.
ContactRegistry builtin_contacts();

void add_trace_contacts(ContactRegistry& registry);
void add_sequence_contacts(ContactRegistry& registry);
void add_topology_contacts(ContactRegistry& registry);
void add_mobility_contacts(ContactRegistry& registry);
void add_random_pairs(ContactRegistry& registry);

/// The ids are dealt to the districts in equal blocks.
inline int district_of(DeviceId id, int devices, int districts) {
  return static_cast<int>(std::int64_t{id} * districts / devices);
}

/// For generated contacts: their `duration`, or else kNever, which needs a stop.time.
Time generated_until(const Settings& settings, const ContactContext& context);

}  // namespace starling
