#include "sim/contacts/contacts.h"

namespace starling {

ContactRegistry builtin_contacts() {
  ContactRegistry registry(
      "kind of contacts", "kind",
      {{.name = "when_busy",
        .type = Type::kChoice,
        .fallback = "wait",
        .help = "What happens to a contact that starts while one side is in another.",
        .words = {"wait", "skip", "parallel"}},
       {.name = "hold",
        .type = Type::kChoice,
        .fallback = "exchange",
        .help = "Whether a device is busy for the exchange only, or for the whole contact.",
        .words = {"exchange", "contact"}},
       {.name = "duration_known",
        .type = Type::kStructure,
        .fallback = kUnset,
        .help = "Whether devices know when a contact will end, as they do by default. With false "
                "they go by past contacts, which {history: 10, quantile: 0.5} tunes. With "
                "{error: 0.3} they know its length times a log-normal factor."}});
  add_trace_contacts(registry);
  add_topology_contacts(registry);
  add_sequence_contacts(registry);
  add_mobility_contacts(registry);
  add_random_pairs(registry);
  return registry;
}

Time generated_until(const Settings& settings, const ContactContext& context) {
  if (settings.has("duration")) return settings.time("duration");
  if (context.stop == kNever)
    settings.fail("duration", "or stop.time must be given, or the devices would meet for ever");
  return kNever;
}

}  // namespace starling
