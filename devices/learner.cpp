#include "devices/learner.h"

namespace starling {

Schema Learner::parameters() {
  return {{"exchanges",
           Type::kInteger,
           "1",
           "The most times that the action repeats in one contact.",
           {.min = 1, .max = 1e6}}};
}

Task<> Learner::repeat(std::function<Task<Verdict>()> exchange) {
  for (int done = 0; done < exchanges_; ++done) {
    const Verdict verdict = co_await exchange();
    if (done == 0) note({verdict.declined_for.empty() ? "used" : "declined", verdict.declined_for});
    if (!verdict.completed) break;
  }
}

}  // namespace starling
