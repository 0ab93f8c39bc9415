#include "experiments/config/plan/sections.h"

namespace starling {
namespace {

DurationKnowledge read_duration_knowledge(Settings& contacts) {
  using enum DurationKnowledge::Kind;
  constexpr const char* kKey = "duration_known";
  if (!contacts.has(kKey)) return {};
  Node given = contacts.node(kKey);
  if (!given.is_map()) {
    try {
      contacts.resolve(kKey, checked({.type = Type::kFlag}, given, contacts.path(kKey)));
    } catch (const InputError&) {
      contacts.fail(kKey, "must be true, false, or a map such as {error: 0.3} or {history: 10}");
    }
    if (contacts.flag(kKey)) return {};
    given = Node::map();
  }
  const Schema noisy{{"error", Type::kNumber, kUnset, "", {.max = 10}}};
  const Schema remembering{{"history", Type::kInteger, "10", "", {.max = 1000}},
                           {"quantile", Type::kNumber, "0.5", "", kShare}};
  const Settings all(given, noisy + remembering, contacts.path(kKey));
  if (all.has("error") && given.items.size() > 1)
    all.fail("error", "stands alone, since devices that are told a length need no history");
  if (all.has("error")) {
    contacts.resolve(kKey, Settings(given, noisy, contacts.path(kKey)).resolved());
    return {.kind = kNoisy, .error = all.number("error")};
  }
  if (contacts.node(kKey).is_map()) contacts.resolve(kKey, all.resolved());
  return {
      .kind = kFromHistory, .history = all.count("history"), .quantile = all.number("quantile")};
}

}  // namespace

void read_meeting_rules(Settings& contacts, WorldPlan& world) {
  using enum MeetingRules::WhenBusy;
  world.meeting_rules.hold_whole_contact = contacts.is("hold", "contact");
  if (contacts.is("when_busy", "skip")) world.meeting_rules.when_busy = kSkip;
  if (contacts.is("when_busy", "parallel")) world.meeting_rules.when_busy = kParallel;
  world.duration_knowledge = read_duration_knowledge(contacts);
}

void read_radio(Settings& network, const Catalog& catalog, WorldPlan& world) {
  if (!network.has("radio")) return;
  const auto chosen = catalog.radios.choose(network.node("radio"), network.path("radio"));
  Node resolved = chosen.settings.resolved();
  resolved.where = network.node("radio").where;
  network.resolve("radio", std::move(resolved));
  world.radio = (*chosen.maker)(chosen.settings);
  world.meeting_rules.discovery = world.radio->discovery;
  world.meeting_rules.connection = world.radio->connection;
}

}  // namespace starling
