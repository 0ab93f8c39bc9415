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
        .words = {"exchange", "contact"}}});
  add_trace_contacts(registry);
  add_topology_contacts(registry);
  add_sequence_contacts(registry);
  add_mobility_contacts(registry);
  return registry;
}

}  // namespace starling
