#include "devices/api/learner.h"

namespace starling {

Schema Learner::parameters() {
  return {{"exchanges", Type::kInteger, "1",
           "The most times that the action repeats in one contact.", from_to(1, 1e6)}};
}

}  // namespace starling
