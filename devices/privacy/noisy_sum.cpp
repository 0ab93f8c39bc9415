#include "devices/privacy/noisy_sum.h"

namespace starling {

void NoisySum::add(const Weights& change) {
  changes_.add(protection::clipped(change, server_->privacy().clip));
}

Weights NoisySum::take(int uploads, double expected, const ParameterSet& kept) {
  const Privacy& privacy = server_->privacy();
  const Weights zeros = 0 * server_->model();
  const Weights sum = (uploads / expected) * changes_.take().value_or(zeros);
  Weights noisy = add_full_precision_noise(sum, privacy.noise * privacy.clip / expected,
                                           server_->draw_key("privacy"));
  noisy.value = detail::marked(noisy.value, false);
  // Not even the count of a client's steps may pass.
  noisy.lineage = Lineage::none();
  return with_parameters(noisy, kept, zeros);
}

}  // namespace starling
