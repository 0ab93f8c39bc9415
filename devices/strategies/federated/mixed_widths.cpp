#include "devices/federation/synchronous_server.h"
#include "devices/strategies/families.h"
#include "models/spec/architecture.h"

namespace starling {
namespace {

enum class Units : std::uint8_t { kLeading, kRolling, kRandom };

Labels labels_held(const Profile& profile) {
  Labels held;
  for (Label label = 0; label < std::ssize(profile.label_counts); ++label) {
    if (profile.label_counts[label] > 0) held.push_back(label);
  }
  return held;
}

/// With zeros in the last layer, for the outputs of the labels that the client has no example of.
Weights without_absent_labels(const Weights& numbers, const Weights& zeros, const Profile& client) {
  ReplaceOp op;
  for (const int place : ParameterSet::last_layer(numbers.layout()).blocks) {
    const Block& block = numbers.layout().blocks[place];
    const std::int64_t each = block.count() / std::ssize(client.label_counts);
    for (Label label = 0; label < std::ssize(client.label_counts); ++label) {
      if (client.label_counts[label] == 0)
        op.stretches.push_back({block.offset + (label * each), each});
    }
  }
  return op.stretches.empty() ? numbers : apply_op(op, numbers, zeros);
}

/// By default it is on where it has a meaning, and gives nothing private away.
bool masks_losses(const DeviceSetup& setup) {
  if (!setup.settings->is("masked_loss", "auto")) return setup.settings->flag("masked_loss");
  return setup.classifies && setup.profile.shows_labels;
}

/// Each client gets a sub-model of its own size. Each weight then moves by the mean change of the
/// clients that held it: x ← x + Σ n_k Δ_k / Σ n_k m_k, where m_k is 1 at k's places. Others stay.
template <Units Choice>
class MixedWidthServer final : public SynchronousServer {
 public:
  explicit MixedWidthServer(const DeviceSetup& setup)
      : SynchronousServer(setup), masks_losses_(masks_losses(setup)) {}

 private:
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    cuts_.clear();
    if (masks_losses_) zeros_ = 0 * model_;
    for (const DeviceId client : clients) {
      SubModel& cut =
          cuts_[client] = {size(), pool().profile_of(client).size, 0, Choice != Units::kRandom};
      if (Choice == Units::kRolling) cut.key = round();
      if (Choice == Units::kRandom) cut.key = draw_key("sub-model");
      request.model = extract(model_, cut);
      pool().ask(client, pack(request));
    }
  }

  double weight_of(double examples) const override {
    return settings().is_on("equal_weights") ? 1 : SynchronousServer::weight_of(examples);
  }

  void add_result(DeviceId client, const TrainingResult& result) override {
    const SubModel& cut = cuts_.at(client);
    const auto counted = [&](const Weights& numbers) {
      if (!masks_losses_) return numbers;
      return without_absent_labels(numbers, zeros_, pool().profile_of(client));
    };
    changes_.add(counted(embed(result.change.numbers, cut)), result.examples);
    coverages_.add(counted(coverage(*model_.space, cut)), result.examples);
  }

  void advance(const Weights& change) override {
    model_ = add_change(model_, divide(change, *coverages_.take()));
  }

  bool masks_losses_;
  Weights zeros_;  ///< All the clients of a round share them.
  std::map<DeviceId, SubModel> cuts_;
  Aggregator coverages_;
};

class NarrowClient final : public FederatedClient {
 public:
  explicit NarrowClient(const DeviceSetup& setup)
      : FederatedClient(with_clipping(setup)),
        server_size_(setup.its_server.size),
        masks_losses_(masks_losses(setup)) {}

  Weights personal_model(const Weights* shared) const override {
    return extract(*shared, {shared->size, size(), 0, true});
  }

 private:
  static DeviceSetup with_clipping(DeviceSetup setup) {
    if (setup.train.rule.clip_norm == 0)
      setup.train.rule.clip_norm = setup.settings->number("clip_norm");
    return setup;
  }

  LocalTrainingOptions training_options(const LocalRound& /*round*/) override {
    // The paper's Scaler stands before the normalization, which divides it out again.
    const bool scales = settings().flag("scaler") && !layout().has(Layer::Kind::kBatchNorm) &&
                        !layout().has(Layer::Kind::kGroupNorm);
    const bool lacks_labels = masks_losses_ && std::ranges::count(profile().label_counts, 0) > 0;
    return {.activation_gain = scales ? 1.0 * server_size_ / size() : 1,
            .only_labels = lacks_labels ? labels_held(profile()) : Labels()};
  }

  int server_size_;
  bool masks_losses_;
};

template <Units Choice>
void add_mixed_width(StrategyRegistry& registry, Description description) {
  // FedRolex builds on HeteroFL's code, but federated dropout came before it.
  const bool as_heterofl = Choice != Units::kRandom;
  const char* on = as_heterofl ? "true" : "false";
  description.parameters =
      SynchronousServer::parameters() +
      Schema{{"scaler", Type::kFlag, on,
              "HeteroFL's Scaler: while it trains, a client multiplies its ReLU outputs by the "
              "server's size over its own. A model with normalization needs none."},
             {"clip_norm", Type::kNumber, as_heterofl ? "1" : "0",
              "As in HeteroFL's code, longer gradients are scaled down to this norm, without which "
              "the Scaler is unstable. 0 is off, and train.clip_norm takes its place."},
             {"equal_weights", Type::kFlag, on,
              "Clients count equally, as in HeteroFL's paper, and not by their examples."},
             {"static_batch_norm", Type::kFlag, on,
              "As in that paper, the server's model is scored and saved with statistics that are "
              "measured on all the clients' examples. That is not charged."},
             {"masked_loss", Type::kChoice, as_heterofl ? "auto" : "false",
              "As in that paper, a client takes the logits of labels that it lacks as 0, and has "
              "no say in their weights. auto does so for classification without privacy.",
              kNoRange, one_of("auto", "true", "false")}};
  // A robust rule would take the zeros of a narrow client for votes.
  std::erase_if(description.parameters,
                [](const Parameter& parameter) { return parameter.name == "aggregator"; });
  Strategy strategy = synchronous_strategy<MixedWidthServer<Choice>, NarrowClient>(
      {.sends_sub_models = true,
       .trains_leading_units = Choice == Units::kLeading,
       .measures_statistics = [](const Settings& settings) {
         return settings.is_on("static_batch_norm");
       }});
  strategy.sharing.client_parameters = {"scaler", "clip_norm"};
  strategy.exposes_examples = [](const Settings& settings) {
    return settings.is_on("masked_loss") ? "masked_loss shows which labels a client holds" : "";
  };
  strategy.check = [](const Settings& settings, const StrategyScope& scope) {
    if (settings.is_on("masked_loss") && !scope.classifies)
      settings.fail("masked_loss", "needs task: classification");
  };
  registry.add(std::move(description), strategy);
}

}  // namespace

void add_mixed_widths(StrategyRegistry& registry) {
  add_mixed_width<Units::kLeading>(
      registry, {"heterofl",
                 "fedavg for clients of different sizes. Each trains the first units of every "
                 "hidden layer of the server's model, which is as wide as its widest client's.",
                 "Diao, Ding and Tarokh, HeteroFL, ICLR 2021"});
  add_mixed_width<Units::kRolling>(registry,
                                   {"fedrolex",
                                    "heterofl, but the server has the model's largest size, and "
                                    "the clients' run of units moves on by one each round.",
                                    "Alam, Liu, Yan and Zhang, FedRolex, NeurIPS 2022"});
  add_mixed_width<Units::kRandom>(
      registry,
      {"federated-dropout", "fedrolex, but each client's units are drawn at random each round.",
       "Caldas, Konecny, McMahan and Talwalkar, Expanding the reach of federated learning by "
       "reducing client resource requirements, 2018"});
}

}  // namespace starling
