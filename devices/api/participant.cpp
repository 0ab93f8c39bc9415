#include "devices/api/participant.h"
#include "models/ops/measures.h"

namespace starling {

Safeguard& Safeguard::none() {
  static Safeguard allowing_everything;
  return allowing_everything;
}

Participant::Participant(const DeviceSetup& setup)
    : model_(setup.host->initial_model(setup.profile.size)),
      profile_(setup.profile),
      id_(setup.id),
      life_(setup.life),
      is_server_(setup.server != nullptr),
      host_(setup.host),
      safeguard_(setup.safeguard != nullptr ? setup.safeguard : &Safeguard::none()),
      choices_(setup.choices),
      settings_(setup.settings),
      goal_(setup.goal) {}

Task<> Participant::pause(Time span) const { co_await SleepUntil{{}, host_, later(now(), span)}; }

RandomKey Participant::draw_key(std::string_view purpose) {
  return random_key(host_->seed(), purpose, id_, keys_drawn_[purpose]++);
}

void Participant::note(const Choice& choice) {
  host_->count_choice(id_, choice);
  // The commonest choice, "used", sorts last.
  const auto last = tally_.choices.rbegin();
  ++(last != tally_.choices.rend() && last->first == choice ? last->second
                                                            : tally_.choices[choice]);
}

void Participant::request_number(const LazyNumber& number) const {
  model_.space->dataflow->request({number.value});
}

std::vector<double> Participant::read_numbers(const Weights& numbers) const {
  return read_numbers(LazyNumber(
      detail::add_op(*numbers.space, ExportOp{}, {&numbers.value}, 8 * numbers.count())));
}

std::vector<double> Participant::read_numbers(const LazyNumber& numbers) const {
  Dataflow& dataflow = *model_.space->dataflow;
  const std::any& read = safeguard_->lets_read(*this, numbers) ? dataflow.observe(numbers.value)
                                                               : dataflow.read(numbers.value);
  return std::any_cast<const std::vector<double>&>(read);
}

void Participant::end_life(Participant& successor) {
  has_crashed_ = true;
  successor.tally_ = tally_;
  successor.keys_drawn_ = keys_drawn_;
}

}  // namespace starling
