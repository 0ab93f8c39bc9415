#include "sim/dataflow/distributed/placement/ownership.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <limits>

namespace starling {
namespace {

constexpr int kSeveralOwners = -2;
constexpr int kUnread = -3;
constexpr int kNeverDue = std::numeric_limits<int>::max();

/// What follows from an op's inputs.
struct Descent {
  bool is_clients = false;
  int round = 0;
  int real_inputs = 0;       ///< Those that are not made from nothing.
  DeviceId whose = kNobody;  ///< That of its one large input, or else its own device.
};

/// What follows from an op's readers.
struct Use {
  int owner = kUnread;
  int due = kNeverDue;

  void add(int readers_owner, int readers_due) {
    owner = owner == kUnread || owner == readers_owner ? readers_owner : kSeveralOwners;
    due = std::min(due, readers_due);
  }
};

Descent descent_of(const OpWindow& window, const OpWindow::Op& op, const Roles& roles,
                   const std::vector<Descent>& earlier) {
  Descent descent{.is_clients = std::ranges::binary_search(roles.clients, op.device)};
  std::int64_t largest = 0;
  for (const int input : op.inputs) largest = std::max(largest, window.values[input].bytes);
  int large_inputs = 0;
  for (const int input : op.inputs) {
    const OpWindow::Value& value = window.values[input];
    const bool is_large = 2 * value.bytes >= largest;
    if (is_large) ++large_inputs;
    if (is_from_nothing(window, input)) continue;
    ++descent.real_inputs;
    if (value.maker == OpWindow::kEarlier) continue;
    const Descent& parent = earlier[value.maker];
    const bool ends_visit = parent.is_clients && !descent.is_clients;
    descent.round = std::max(descent.round, parent.round + (ends_visit ? 1 : 0));
    if (is_large) descent.whose = parent.whose;
  }
  if (large_inputs > 1 || descent.whose == kNobody) descent.whose = op.device;
  return descent;
}

bool is_a_devices_work(const OpWindow::Op& op, const Roles& roles) {
  return !op.is_observation && !op.inputs.empty() && op.device != kNobody &&
         op.device < roles.first_server;
}

/// Whether an op is better off with the one who reads it: what a server makes for a single client,
/// and what a device works out from another's model only to give it back.
bool goes_to_reader(const Descent& descent, bool has_owner, const Ownership::Owner& reader) {
  if (reader.is_visit) return !has_owner && descent.real_inputs <= 1;
  return has_owner && !descent.is_clients && descent.whose == reader.device;
}

}  // namespace

Ownership::Ownership(const OpWindow& window, const Roles& roles)
    : owner_of(window.ops.size(), kNone), due(window.ops.size()), readers(window.values.size()) {
  std::vector<Descent> descents;
  boost::unordered_flat_map<std::pair<DeviceId, int>, int> known;
  for (const OpWindow::Op& op : window.ops) {
    const Descent descent = descent_of(window, op, roles, descents);
    descents.push_back(descent);
    if (!is_a_devices_work(op, roles)) continue;
    const int round = descent.is_clients ? descent.round : 0;
    const auto [owner, is_new] = known.try_emplace({op.device, round}, owners.size());
    if (is_new) owners.push_back({op.device, descent.is_clients, round, kNeverDue});
    owner_of[descents.size() - 1] = owner->second;
  }

  std::vector<Use> uses(window.ops.size());
  for (auto place = static_cast<int>(window.ops.size()) - 1; place >= 0; --place) {
    const OpWindow::Op& op = window.ops[place];
    const Use& use = uses[place];
    due[place] = place;
    if (op.is_observation) continue;
    int& owner = owner_of[place];
    if (use.owner >= 0 && goes_to_reader(descents[place], owner != kNone, owners[use.owner]))
      owner = use.owner;
    const bool can_wait = op.inputs.empty() || (owner != kNone && owners[owner].is_visit);
    if (can_wait && use.due != kNeverDue) due[place] = use.due;
    for (const int input : op.inputs) {
      ++readers[input];
      const int maker = window.values[input].maker;
      if (maker != OpWindow::kEarlier) uses[maker].add(owner, due[place]);
    }
    if (owner == kNone) continue;
    owners[owner].seconds += op.seconds;
    if (use.owner == kNone || use.owner == kSeveralOwners)
      owners[owner].due = std::min(owners[owner].due, due[place]);
    for (const int output : op.outputs())
      owners[owner].bytes = std::max(owners[owner].bytes, window.values[output].bytes);
  }
}

}  // namespace starling
