#include <algorithm>
#include <cmath>

#include "sim/base/random.h"
#include "sim/contacts/contacts.h"
#include "sim/contacts/work_limits.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

class RandomPairs final : public ContactPlan {
 public:
  explicit RandomPairs(Settings settings) : settings_(std::move(settings)) {}

  ContactSchedule open(const ContactContext& context) const override {
    const Time end = generated_until(settings_, context);
    const Time every = settings_.time("every");
    const Time length = settings_.has("length") ? settings_.time("length") : every;
    const int pairs = settings_.is("pairs", "all") ? context.devices / 2 : settings_.count("pairs");
    if (pairs > context.devices / 2)
      settings_.fail("pairs", text("is more than {} devices can make", context.devices));
    const auto pairs_within = [&](Time span) {
      return pairs * std::ceil(to_seconds(std::min({span, end, context.stop})) / to_seconds(every));
    };
    limit_events(settings_, "every", "contacts", pairs_within(end), context.devices);
    limit_links(settings_, "length", pairs_within(length));
    const auto next = [=, slot = std::int64_t{-1},
                       waiting = std::vector<DeviceId>()]() mutable -> std::optional<Encounter> {
      if (waiting.empty()) {
        const Time start = repeated(every, slot + 1);
        if (pairs == 0 || start >= end || start > context.stop) return std::nullopt;
        waiting =
            Random(random_key(context.seed, "pairs", 0, ++slot)).sample(context.devices, 2 * pairs);
      }
      const Encounter encounter{waiting.back(), waiting[waiting.size() - 2], slot * every,
                                std::min((slot * every) + length, end)};
      waiting.resize(waiting.size() - 2);
      return encounter;
    };
    return {.next = next, .end = end};
  }

 private:
  Settings settings_;
};

}  // namespace

void add_random_pairs(ContactRegistry& registry) {
  using enum Type;
  registry.add({"random-pairs",
                "At regular times, devices are paired at random. None is in two pairs at one time.",
                "",
                {{"every", kTime, "1min", "The time between pairings.", kPositive},
                 {"length", kTime, kUnset, "Of each contact; by default, until the next pairing.",
                  kPositive},
                 {"pairs", kInteger, "all", "At each time.", kCount, {"all"}},
                 {"duration", kTime, kUnset,
                  "How long this goes on; if not given, it outlasts the run.", kPositive}}},
               [](const Settings& settings) { return std::make_shared<RandomPairs>(settings); });
}

}  // namespace starling
