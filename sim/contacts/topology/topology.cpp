#include <utility>

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <set>
#include "sim/base/log.h"
#include "sim/base/random.h"
#include "sim/contacts/contacts.h"
#include "sim/contacts/topology/edge_list.h"
#include "sim/contacts/traces/trace_table.h"
#include "sim/contacts/work_limits.h"
#include "sim/io/decoding.h"
#include "sim/io/files.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

Edge ordered(DeviceId a, DeviceId b) { return std::minmax(a, b); }

/// How many groups of devices there are with no link between them.
int pieces_of(const std::vector<Edge>& edges, int devices) {
  boost::disjoint_sets_with_storage<> groups(devices);
  int pieces = devices;
  for (const auto& [a, b] : edges) {
    if (groups.find_set(a) == groups.find_set(b)) continue;
    groups.union_set(a, b);
    --pieces;
  }
  return pieces;
}

class Star final : public ContactPlan {
 public:
  explicit Star(Settings settings) : settings_(std::move(settings)) {}

  ContactSchedule open(const ContactContext& context) const override {
    if (context.has_server) {
      if (settings_.has("hub")) settings_.fail("hub", "cannot be set: the server is the hub");
      return {};  // A server has its own link to each client.
    }
    const DeviceId hub = settings_.has("hub") ? settings_.count("hub") : 0;
    if (hub >= context.devices) {
      settings_.fail("hub", text("is {}, but the last device is {}", hub, context.devices - 1));
    }
    return {.links = [hub, devices = context.devices](std::int64_t /*round*/) {
      std::vector<Edge> edges;
      for (DeviceId leaf = 0; leaf < devices; ++leaf) {
        if (leaf != hub) edges.emplace_back(hub, leaf);
      }
      return edges;
    }};
  }

 private:
  Settings settings_;
};

class EdgeFile final : public ContactPlan {
 public:
  explicit EdgeFile(Settings settings) : settings_(std::move(settings)) {
    const InputFile file(settings_, "path");
    hash_ = file.sha256;
    GraphFormat format = GraphFormat::kUnstated;
    if (settings_.is("format", "edges")) format = GraphFormat::kEdges;
    if (settings_.is("format", "adjacency-list")) format = GraphFormat::kAdjacencyList;
    if (settings_.is("format", "adjacency-matrix")) format = GraphFormat::kAdjacencyMatrix;
    list_ = read_edge_list(file.content, file.path, format);
    limit_links(settings_, "path", static_cast<double>(list_.edges.size()));
    doubt_device_names(settings_, list_.names, [this](int index) {
      return std::ranges::count_if(list_.edges, [index](const Edge& edge) {
        return edge.first == index || edge.second == index;
      });
    });
    if (const int pieces = pieces_of(list_.edges, list_.devices); pieces > 1)
      log_warning(
          text("{}: the graph is in {} pieces, which never hear of each other", file.path, pieces));
  }

  std::optional<int> devices() const override { return list_.devices; }
  std::map<std::string, std::string> inputs() const override {
    return {{settings_.text("path"), hash_}};
  }
  std::map<std::string, DeviceId> ids(int devices) const override {
    require_room(devices);
    if (!list_.has_names) return {};
    return list_.names.by_name(list_.names.assign_ids(devices));
  }

  ContactSchedule open(const ContactContext& context) const override {
    require_room(context.devices);
    const std::vector<DeviceId> ids = list_.names.assign_ids(context.devices);
    std::vector<Edge> edges;
    for (const auto& [a, b] : list_.edges) edges.emplace_back(std::minmax(ids[a], ids[b]));
    std::ranges::sort(edges);
    ContactSchedule schedule{.links = [edges](std::int64_t /*round*/) { return edges; }};
    if (list_.devices == context.devices) return schedule;
    schedule.first_appearance = [named = std::set(ids.begin(), ids.end())](DeviceId device) {
      return named.contains(device) ? 0 : kNever;
    };
    return schedule;
  }

 private:
  void require_room(int devices) const {
    if (list_.devices <= devices) return;
    settings_.fail("path",
                   text("has {} devices, but the config has only {}", list_.devices, devices));
  }

  Settings settings_;
  std::string hash_;
  EdgeList list_;
};

using Edges = std::vector<Edge>;

/// Device i sends to i + 2^k, round a circle, for each 2^k below the number of devices.
class ExponentialGraph final : public ContactPlan {
 public:
  explicit ExponentialGraph(Settings settings) : settings_(std::move(settings)) {}

  ContactSchedule open(const ContactContext& context) const override {
    const int devices = context.devices;
    std::vector<int> hops;
    for (int hop = 1; hop < devices; hop *= 2) hops.push_back(hop);
    const bool takes_turns = settings_.is("peers", "one") && !hops.empty();
    limit_links(settings_, "kind", devices * (takes_turns ? 1 : static_cast<double>(hops.size())));
    const auto links = [=](std::int64_t round) {
      const std::vector<int> used =
          takes_turns ? std::vector{hops[round % std::ssize(hops)]} : hops;
      Edges edges;
      for (DeviceId id = 0; id < devices; ++id) {
        for (const int hop : used) edges.emplace_back(id, (id + hop) % devices);
      }
      return edges;
    };
    return {.links = links, .links_change = takes_turns, .is_directed = true};
  }

 private:
  Settings settings_;
};

using GraphMaker = Edges (*)(const Settings&, int devices, Random&);

class GeneratedGraph final : public ContactPlan {
 public:
  GeneratedGraph(Settings settings, GraphMaker make)
      : settings_(std::move(settings)), make_(make) {}

  ContactSchedule open(const ContactContext& context) const override {
    const auto fresh = [this, context](std::int64_t round) { return draw(context, round, 0); };
    Edges edges = fresh(0);
    if (settings_.is_on("fresh")) return {.links = fresh, .links_change = true};
    // Small graphs are cheap to draw, and a large one is nearly always connected, or nearly never.
    const std::int64_t most_draws =
        std::clamp<std::int64_t>(200'000 / (context.devices + std::ssize(edges)), 10, 1'000);
    for (std::int64_t drawn = 1; pieces_of(edges, context.devices) > 1; ++drawn) {
      if (drawn == most_draws) refuse_pieces(context.devices, drawn);
      edges = draw(context, 0, drawn);
    }
    return {.links = [edges = std::move(edges)](std::int64_t /*round*/) { return edges; }};
  }

 private:
  Edges draw(const ContactContext& context, std::int64_t round, std::int64_t attempt) const {
    Random random(random_key(context.seed, "graph", attempt, round));
    Edges edges = make_(settings_, context.devices, random);
    for (Edge& edge : edges) edge = ordered(edge.first, edge.second);
    std::ranges::sort(edges);
    return edges;
  }

  [[noreturn]] void refuse_pieces(int devices, std::int64_t draws) const {
    const bool is_by_chance = settings_.has("probability");
    // At (ln n + c) / n, a large graph is connected with the chance exp(-exp(-c)).
    const std::string enough =
        is_by_chance ? text("{:.2g}", std::min(1.0, (std::log(devices) + 3) / devices))
                     : text("{}", settings_.count("degree") + 2);
    settings_.fail(is_by_chance ? "probability" : "degree",
                   text("left the graph in pieces in each of {} draws; raise it to {}, or set "
                        "'fresh: true' for a new graph in each round",
                        draws, enough));
  }

  Settings settings_;
  GraphMaker make_;
};

/// Each device is linked to the next `reach`, round a circle.
Edges lattice(const Settings& settings, int devices, int reach) {
  limit_links(settings, "kind", 1.0 * devices * reach);
  Edges edges;
  for (int step = 1; step <= reach && 2 * step <= devices; ++step) {
    for (DeviceId id = 0; id < (2 * step == devices ? step : devices); ++id)
      edges.push_back(ordered(id, (id + step) % devices));
  }
  return edges;
}

int read_degree(const Settings& settings, int devices) {
  if (settings.count("degree") >= devices)
    settings.fail("degree", text("must be below the number of devices, {}", devices));
  return settings.count("degree");
}

Edges line_graph(const Settings& /*settings*/, int devices, Random& /*random*/) {
  Edges edges;
  for (DeviceId id = 1; id < devices; ++id) edges.emplace_back(id - 1, id);
  return edges;
}

/// A lattice, scrambled by swapping the ends of two links ten times for each link.
Edges regular_graph(const Settings& settings, int devices, Random& random) {
  const int degree = read_degree(settings, devices);
  if (degree % 2 == 1 && devices % 2 == 1)
    settings.fail("degree", "and the number of devices cannot both be odd");
  Edges edges = lattice(settings, devices, degree / 2);
  if (degree == 2 && !settings.flag("fresh")) {
    // The connected ones are the rings, which a large graph of this degree hardly ever is.
    const std::vector<int> order = random.sample(devices, devices);
    for (Edge& edge : edges) edge = {order[edge.first], order[edge.second]};
    return edges;
  }
  for (DeviceId id = 0; degree % 2 == 1 && id < devices / 2; ++id)
    edges.emplace_back(id, id + (devices / 2));
  boost::unordered_flat_set<Edge> present(edges.begin(), edges.end());
  for (std::size_t swap = 0; swap < 10 * edges.size(); ++swap) {
    Edge& one = edges[random.below(std::ssize(edges))];
    Edge& other = edges[random.below(std::ssize(edges))];
    const auto [c, d] = random.below(2) == 0 ? other : Edge(other.second, other.first);
    const Edge first = ordered(one.first, c);
    const Edge second = ordered(one.second, d);
    if (one.first == c || one.second == d || &one == &other || present.contains(first) ||
        present.contains(second))
      continue;
    present.erase(std::exchange(one, first));
    present.erase(std::exchange(other, second));
    present.insert(first);
    present.insert(second);
  }
  return edges;
}

/// Jumps from link to link by geometric gaps, so the cost follows the links (Batagelj and Brandes).
Edges erdos_renyi_graph(const Settings& settings, int devices, Random& random) {
  const double chance = settings.number("probability");
  limit_links(settings, "kind", chance * devices * devices / 2);
  Edges edges;
  double b = -1;
  for (DeviceId a = 1; a < devices;) {
    b += 1 + (chance < 1 ? std::floor(std::log1p(-random.uniform()) / std::log1p(-chance)) : 0);
    for (; b >= a && a < devices; ++a) b -= a;
    if (a < devices) edges.emplace_back(static_cast<DeviceId>(b), a);
  }
  return edges;
}

Edges small_world_graph(const Settings& settings, int devices, Random& random) {
  const int degree = read_degree(settings, devices);
  if (degree % 2 == 1) settings.fail("degree", "must be even");
  Edges edges = lattice(settings, devices, degree / 2);
  boost::unordered_flat_set<Edge> present(edges.begin(), edges.end());
  const double chance = settings.number("rewire");
  if (chance == 0 && settings.flag("fresh"))
    settings.fail("fresh", "has no effect, since with 'rewire: 0' every graph is the same");
  for (Edge& edge : edges) {
    constexpr int kTries = 100;  // A device may already be linked to nearly everyone.
    for (int tries = random.uniform() < chance ? kTries : 0; tries > 0; --tries) {
      const Edge moved = ordered(edge.first, static_cast<DeviceId>(random.below(devices)));
      if (moved.first == moved.second || !present.insert(moved).second) continue;
      present.erase(std::exchange(edge, moved));
      break;
    }
  }
  return edges;
}

}  // namespace

void add_topology_contacts(ContactRegistry& registry) {
  registry.add({.name = "star",
                .summary = "A permanent link from every device to a hub: the server if there is "
                           "one, otherwise a device, which meets each of the others once a round.",
                .parameters = {{"hub", Type::kInteger, kUnset,
                                "The device in the middle when there is no server; 0 if not given.",
                                from_to(0, kMaxDevices)}}},
               [](const Settings& settings) { return std::make_shared<Star>(settings); });
  using enum Type;
  const auto add = [&](Description description, GraphMaker make) {
    registry.add(std::move(description), [make](const Settings& settings) {
      return std::make_shared<GeneratedGraph>(settings, make);
    });
  };
  const Parameter fresh{
      "fresh", kFlag, "false",
      "Draws a new graph for every round. Otherwise one is drawn until it is connected."};
  const Parameter degree{
      "degree", kInteger, "4", "The links of each device.", {.min = 1, .max = kMaxDevices}};
  add({"ring", "Permanent links round a circle, in id order."},
      [](const Settings& settings, int devices, Random&) { return lattice(settings, devices, 1); });
  add({"line", "Permanent links from each device to the next."}, line_graph);
  add({"complete", "A permanent link between every two devices."},
      [](const Settings& settings, int devices, Random&) {
        return lattice(settings, devices, devices / 2);
      });
  add({"regular", "Random permanent links, equally many for each device.", "", {degree, fresh}},
      regular_graph);
  add({"erdos-renyi",
       "Each pair has a permanent link by chance.",
       "",
       {{"probability", kNumber, kRequired, "Give the chance of each link.", kPositiveShare},
        fresh}},
      erdos_renyi_graph);
  add({"small-world",
       "Permanent links to the nearest devices round a circle, some of which are moved to random "
       "ones.",
       "Watts and Strogatz, Collective dynamics of small-world networks, Nature 1998",
       {degree, {"rewire", kNumber, "0.1", "The chance that a link is moved.", kShare}, fresh}},
      small_world_graph);
  registry.add(
      {"exponential",
       "One-way links from each device to those 1, 2, 4, 8 and so on places further round a "
       "circle. "
       "It is for push-sum.",
       "Assran, Loizou, Ballas and Rabbat, Stochastic gradient push for distributed deep learning, "
       "ICML 2019",
       {{"peers", kChoice, "one",
         "A round has the next of these distances in turn, or all of them.", kNoRange,
         one_of("one", "all")}}},
      [](const Settings& settings) { return std::make_shared<ExponentialGraph>(settings); });
  registry.add({"edge-list",
                "Permanent links from a file with two devices a row, or from an adjacency list or "
                "matrix. A first line with one number gives the count of devices.",
                "",
                {{"path", kPath, kRequired, "Give the file."},
                 {"format", kChoice, kUnset, "The file's shape, for one that could have several.",
                  kNoRange, one_of("edges", "adjacency-list", "adjacency-matrix")},
                 exact_names_parameter(),
                 encoding_parameter()}},
               [](const Settings& settings) { return std::make_shared<EdgeFile>(settings); });
}

}  // namespace starling
