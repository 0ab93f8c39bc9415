#include "devices/federation/synchronous_server.h"

namespace starling {

/// It hands each upload to the server's own hooks.
class SynchronousServer::PlainSum final : public RoundSum {
 public:
  explicit PlainSum(SynchronousServer& server) : server_(&server) {}

  void add(DeviceId client, Message upload) override {
    if (upload.is<TrainingResult>() && !upload.fields.empty())
      upload.fields.front() = server_->weight_of(upload.fields.front());
    server_->take_upload(client, upload);
  }

 private:
  SynchronousServer* server_;
};

std::unique_ptr<RoundSum> Safeguard::round_sum(SynchronousServer& /*server*/,
                                               std::unique_ptr<RoundSum> chosen) {
  return chosen;
}

Schema SynchronousServer::parameters() {
  return RoundParameters::schema() + aggregator_parameter() + selection_parameter() +
         RoundSum::parameters();
}

SynchronousServer::SynchronousServer(const DeviceSetup& setup)
    : Server(setup),
      parameters_(settings()),
      sends_model_(setup.strategy->has(&SynchronousStrategy::sends_model)),
      sum_(safeguard().round_sum(
          *this, choices().make_round_sum ? choices().make_round_sum(*this) : nullptr)),
      downlink_(choices().make_downlink ? choices().make_downlink(*this) : nullptr) {
  if (setup.strategy->as<SynchronousStrategy>() == nullptr) {
    throw std::invalid_argument(
        "its server does not suit its strategy's kind; add it to the catalog with "
        "synchronous_strategy()");
  }
  if (!sum_) sum_ = std::make_unique<PlainSum>(*this);
}

Task<> SynchronousServer::run() {
  while (true) {
    co_await play_round();
    co_await finish_round();
  }
}

Task<> SynchronousServer::play_round() {
  int wanted = answers_wanted();
  std::vector<DeviceId> chosen = co_await choose_clients(parameters_.asked_for(wanted));
  if (choices().selection.is_poisson) wanted = static_cast<int>(chosen.size());
  Time end = later(now(), parameters_.period);
  const RoundSum::WeightOf weight_of_client = [this](DeviceId client) {
    return weight_of(static_cast<double>(pool().profile_of(client).examples()));
  };
  chosen = co_await sum_->begin(std::move(chosen), weight_of_client);
  if (downlink_) model_ = downlink_->prepare(model_);
  const Time deadline = later(now(), parameters_.deadline);
  const bool tells_deadline = parameters_.partial_work && deadline != kNever;
  invite(chosen, {round(),
                  tells_deadline ? static_cast<double>(deadline) : -1,
                  sends_model_ ? model_ : Weights(),
                  {},
                  tensors_});
  int answers = 0;
  while (answers < wanted) {
    std::optional<Reply> reply = co_await pool().next_reply(deadline);
    if (!reply) break;
    if (!reply->message) continue;
    sum_->add(reply->from, std::move(*reply->message));
    ++answers;
  }
  pool().hang_up();
  // A real server cannot tell a client that dropped out from a slow one.
  if (deadline != kNever && deadline > now() &&
      answers < std::min<int>(wanted, static_cast<int>(chosen.size()))) {
    end = std::max(end, deadline);
    co_await pause(deadline - now());
  }
  if (const std::optional<Weights> mean = co_await sum_->finish(end)) changes_.add(*mean);
  if (end > now()) co_await pause(end - now());
  co_await conclude_round();
  uploads_.clear();
}

std::vector<Tensor> SynchronousServer::uploaded(std::size_t place) const {
  std::vector<Tensor> tensors;
  for (const std::vector<Tensor>& upload : uploads_) tensors.push_back(upload.at(place));
  return tensors;
}

Task<> SynchronousServer::conclude_round() {
  if (const std::optional<Weights> change = changes_.take()) advance(*change);
  co_return;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): overrides change it.
void SynchronousServer::invite(const std::vector<DeviceId>& clients, TrainingRequest request) {
  const Message message = pack(request);
  for (const DeviceId client : clients) pool().ask(client, message);
}

}  // namespace starling
