#include <utility>

#include "sim/contacts/contacts.h"
#include "sim/contacts/work_limits.h"
#include "sim/io/strings.h"

namespace starling {
namespace {

class Sequence final : public ContactPlan {
 public:
  explicit Sequence(Settings settings) : settings_(std::move(settings)) {}

  ContactSchedule open(const ContactContext& context) const override {
    const DeviceId learner = settings_.count("learner");
    if (learner >= context.devices) {
      settings_.fail("learner",
                     text("is {}, but the last device is {}", learner, context.devices - 1));
    }
    const int peers = context.devices - 1;
    const std::int64_t count = peers * settings_.integer("repeat");
    const Time duration = settings_.time("duration");
    if (repeated(duration, count) > kLongestTime) {
      settings_.fail("duration", "makes the sequence longer than the limit of 100 years");
    }
    limit_events(settings_, "repeat", "contacts",
                 static_cast<double>(std::min(count, context.stop / duration)), context.devices);
    const auto next = [=, index = std::int64_t{0}]() mutable -> std::optional<Encounter> {
      if (index == count) return std::nullopt;
      const auto place = static_cast<DeviceId>(index % peers);
      const Time start = duration * index++;
      return Encounter{learner, place < learner ? place : place + 1, start, start + duration};
    };
    return {.next = next, .end = duration * count, .count = count};
  }

 private:
  Settings settings_;
};

}  // namespace

void add_sequence_contacts(ContactRegistry& registry) {
  registry.add(
      {.name = "sequence",
       .summary = "One learner meets each other device in id order, back to back.",
       .parameters = {{"learner", Type::kInteger, "0", "The device that meets the others.",
                       from_to(0, kMaxDevices)},
                      {"duration", Type::kTime, "1min", "The length of each contact.", kPositive},
                      {"repeat", Type::kInteger, "1", "Passes through all the others.", kCount}}},
      [](const Settings& settings) { return std::make_shared<Sequence>(settings); });
}

}  // namespace starling
