#include "devices/runtime/parcel.h"

#include <algorithm>

#include "sim/text/strings.h"

namespace starling {

void Parcel::require_nothing_private(const Device& sender) const {
  if (decoded_.is_for_a_noisy_sum) return;
  const auto is_private = [](const Message::Part& part) { return part.numbers.value.is_private(); };
  const bool says_something =
      !decoded_.fields.empty() || !decoded_.parts.empty() || !decoded_.lazy_fields.empty();
  if (std::ranges::none_of(decoded_.parts, is_private) &&
      std::ranges::none_of(decoded_.lazy_fields, &Value::is_private, &LazyNumber::value) &&
      !decoded_.examples.value.is_private() &&
      !(says_something && sender.has_read_private_number()))
    return;
  throw RunError(
      {sender.id(), sender.now()},
      text("its message '{}' comes from private examples without noise, which epsilon does not "
           "cover. {}",
           name_of(decoded_.kind),
           sender.privacy().level == Privacy::Level::kClient
               ? "Under privacy for clients, only the mean of a round's changes may be used"
               : "Under privacy for examples, only gradients and trained models may be sent"));
}

}  // namespace starling
