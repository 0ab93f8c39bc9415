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

Holdings::Holdings(const OpWindow& window, int ranks)
    : window_(&window), readers_(window.values.size()), bytes_(ranks) {
  for (const OpWindow::Op& op : window.ops) {
    if (op.is_observation) continue;
    for (const int input : op.inputs) {
      Readers& readers = readers_[input];
      const OpWindow::Value& value = window.values[input];
      if (readers.left++ > 0) {
        readers.are_several_devices = readers.are_several_devices || op.device != readers.first;
        continue;
      }
      readers.first = op.device;
      if (value.maker == OpWindow::kEarlier && value.rank != kLeader)
        bytes_[value.rank] += value.bytes;
    }
  }
}

void Holdings::note_placed(int op, const Placement& placement) {
  for (const int output : window_->ops[op].outputs())
    bytes_[placement.rank_of[op]] += window_->values[output].bytes;
  for (const int input : window_->ops[op].inputs) {
    const OpWindow::Value& value = window_->values[input];
    const bool is_counted = value.maker == OpWindow::kEarlier
                                ? value.rank != kLeader
                                : !window_->ops[value.maker].inputs.empty();
    if (--readers_[input].left == 0 && value.handles == 0 && is_counted)
      bytes_[placement.rank_holding(value)] -= value.bytes;
  }
}

bool Holdings::is_shared(int value) const {
  const Readers& readers = readers_[value];
  return readers.are_several_devices ||
         window_->values[value].handles + (readers.left > 0 ? 1 : 0) > 1;
}

int Holdings::rank_for(int op, int at_home, const Placement& placement) const {
  const OpWindow::Op& outlined = window_->ops[op];
  if (outlined.inputs.size() != 2 || outlined.outputs().size() != 1 ||
      !is_shared(outlined.first_output))
    return at_home;
  int best = at_home;
  for (const int input : outlined.inputs) {
    const OpWindow::Value& value = window_->values[input];
    const int rank = placement.rank_holding(value);
    if (rank == kLeader || value.bytes != window_->values[outlined.first_output].bytes)
      return at_home;
    if (bytes_[rank] < bytes_[best]) best = rank;
  }
  return best;
}

}  // namespace starling
