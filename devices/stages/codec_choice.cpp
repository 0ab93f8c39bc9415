#include "devices/stages/codec_choice.h"

#include "sim/io/strings.h"

namespace starling {
namespace {

/// One direction's codec, while its defaults are settled.
class CodecReader {
 public:
  CodecReader(Chosen<Strategy>& strategy, const char* key, const CodecRegistry& codecs)
      : strategy_(&strategy),
        key_(key),
        chosen_(codecs.choose(strategy.settings.node(key), strategy.settings.path(key))) {}

  Compression codec() const { return compression_of(chosen_); }
  bool has(const char* key) const { return chosen_.settings.has(key); }
  void set(const char* key, const char* value) {
    chosen_.settings.resolve(key, Node::scalar(value));
  }
  void refuse_if(bool condition, const std::string& reason) const {
    if (condition) strategy_->settings.fail(key_, text("{} {}", chosen_.name(), reason));
  }

  Compression finish() {
    refuse_if(codec().base.is_rescaled && (codec().error_feedback || codec().sends_changes ||
                                           strategy_->maker->has(&GraphStrategy::has_own_feedback)),
              "cannot be unbiased here, since what it drops is sent later; leave out unbiased");
    strategy_->settings.resolve(key_, chosen_.settings.resolved());
    return codec();
  }

 private:
  Chosen<Strategy>* strategy_;
  const char* key_;
  Chosen<std::function<Compression(const Settings&)>> chosen_;
};

Compression read_uplink(Chosen<Strategy>& chosen, const CodecRegistry& codecs) {
  const Strategy& strategy = *chosen.maker;
  CodecReader reader(chosen, "uplink", codecs);
  const Compression given = reader.codec();
  if (reader.has("of"))
    chosen.settings.fail("uplink", "takes no key 'of', which is for the downlink of a server");
  if (strategy.as<DelegatingStrategy>() != nullptr) {
    reader.refuse_if(
        given.needs_changes(),
        text("would leave no model for a peer of {} to take a gradient of. Put it on the "
             "downlink, which carries the gradient, or use uniform",
             chosen.name()));
  } else if (strategy.sends_models()) {
    reader.refuse_if(
        given.base.descriptor().takes_only_changes,
        text("leaves nothing of the models that {} sends. Use uniform, or choco-sgd, which "
             "sends changes",
             chosen.name()));
    reader.refuse_if(
        given.base.is_sparse() && (given.error_feedback || given.base.is_rescaled),
        text("takes neither error_feedback nor unbiased under {}, whose devices keep their own "
             "weights where none arrive",
             chosen.name()));
  } else if (strategy.sends_only_tensors()) {
    reader.refuse_if(
        given.error_feedback,
        text("takes no error_feedback under {}, whose clients upload no change to a model",
             chosen.name()));
  } else if (given.is_biased() && !strategy.has(&SynchronousStrategy::has_several_models) &&
             !strategy.sends_sub_models() && !strategy.has(&GraphStrategy::has_own_feedback)) {
    const bool has_momentum =
        strategy.has(&SynchronousStrategy::has_server_momentum, chosen.settings);
    if (!reader.has("error_feedback"))
      reader.set("error_feedback", has_momentum ? "false" : "true");
  }
  Compression codec = reader.finish();
  codec.sends_changes = strategy.make_server && codec.needs_changes();
  return codec;
}

/// Why its clients cannot keep a copy of the server's model; empty if they can.
std::string obstacle_to_changes(const Chosen<Strategy>& strategy, bool also_sends_the_model) {
  if (strategy.maker->as<SynchronousStrategy>() == nullptr || strategy.maker->sends_sub_models() ||
      !strategy.maker->is_like_fedavg())
    return "needs a synchronous server that sends every client the same model";
  if (also_sends_the_model)
    return "reaches only chosen clients, but this selection sends the model to others too";
  return strategy.maker->has(&SynchronousStrategy::asks_all_clients, strategy.settings)
             ? "reaches only chosen clients, so all_train must be false"
             : "";
}

Compression read_downlink(Chosen<Strategy>& chosen, const CodecRegistry& codecs,
                          bool also_sends_the_model) {
  CodecReader reader(chosen, "downlink", codecs);
  const Compression given = reader.codec();
  const std::string obstacle = obstacle_to_changes(chosen, also_sends_the_model);
  const bool suits_changes =
      given.needs_changes() || (given.base.descriptor().prefers_changes && obstacle.empty());
  if (chosen.maker->make_server && suits_changes && !reader.has("of")) {
    reader.set("of", "changes");
    // Changes to a shared copy are the feedback that this asks for.
    if (given.error_feedback) reader.set("error_feedback", "false");
  }
  const bool sends_changes = reader.codec().sends_changes;
  reader.refuse_if(
      chosen.maker->has(&DelegatingStrategy::gets_models_back) && given.needs_changes(),
      text("would ruin the models that peers of {} send back; use uniform", chosen.name()));
  reader.refuse_if(
      chosen.maker->make_server && given.needs_changes() && !sends_changes,
      "of weights would leave clients no model to train; leave out 'of', or use uniform");
  reader.refuse_if(sends_changes && !obstacle.empty(),
                   text("of changes {}{}", obstacle,
                        given.needs_changes() ? "; uniform compresses any model" : ""));
  reader.refuse_if(
      sends_changes && reader.codec().error_feedback,
      "of changes already sends later what its codec loses, so error_feedback would send it twice");
  reader.refuse_if(!chosen.maker->make_server && reader.has("of"),
                   "takes no key 'of' here, since it carries gradients");
  return reader.finish();
}

}  // namespace

void read_codecs(Chosen<Strategy>& strategy, const CodecRegistry& codecs, SharedChoices& choices) {
  if (strategy.settings.has("uplink")) choices.uplink = read_uplink(strategy, codecs);
  if (!strategy.settings.has("downlink")) return;
  choices.downlink = read_downlink(strategy, codecs, choices.selection.sends_the_model);
  if (choices.downlink->sends_changes)
    use_shared_copy(
        choices, strategy.maker->has(&SynchronousStrategy::has_server_momentum, strategy.settings));
}

}  // namespace starling
