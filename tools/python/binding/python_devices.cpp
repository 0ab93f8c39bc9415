#include "tools/python/binding/parts.h"

#include "devices/federation/synchronous_server.h"
#include "tools/python/binding/conversions.h"
#include "tools/python/binding/declared_messages.h"

// Each class here passes the hooks of its C++ base on to a Python object.

namespace starling::python {
namespace {

using SharedClass = std::shared_ptr<const PythonClass>;

/// What a selector needs of a server that chooses its own clients.
struct HasActor {
  virtual ~HasActor() = default;
  virtual Actor& actor() = 0;
};

/// The kinds that Python code makes. C++ strategies' requests are served as by any device.
bool is_for_python(const Message& request) {
  return request.is<SharedModel>() || static_cast<std::uint16_t>(request.kind) >= kFirstUserCode;
}

template <class Base>
class InPython : public Base, public HasActor {
 public:
  InPython(const DeviceSetup& setup, SharedClass python)
      : Base(setup), python_(std::move(python)), actor_(python_->make, this, this->model()) {}

  Actor& actor() final { return actor_; }

  Task<std::optional<Message>> serve(Contact contact, Message request) final {
    if (!is_for_python(request)) co_return co_await Base::serve(contact, std::move(request));
    std::optional<DeclaredMessage> reply;
    co_await play({"_serve", &contact, [&] { return to_python(request); },
                   [&](nb::handle given) {
                     if (!given.is_none())
                       reply = DeclaredMessage::from(given, detail::kKindOf<SharedModel>);
                   }});
    co_return reply ? std::optional(this->pack(reply->kind, *reply)) : std::nullopt;
  }

 protected:
  bool overrides(const char* method) const { return python_->overrides.contains(method); }
  Task<> play(Hook hook) { return HookCall::play(&actor_, std::move(hook)); }
  void call_at_once(const Hook& hook) { HookCall::call_at_once(actor_, hook); }

 private:
  SharedClass python_;
  Actor actor_;
};

class PythonDevice final : public InPython<Device> {
 public:
  using InPython::InPython;

  Task<> on_contact(Contact contact) override { co_await play({"_on_contact", &contact}); }
  void on_message(DeviceId from, const Message& message) override {
    call_at_once({"_on_message", {}, [&] { return nb::make_tuple(from, to_python(message)); }});
  }
};

class PythonRoundDevice final : public InPython<RoundDevice> {
 public:
  using InPython::InPython;

 private:
  Task<> start_round(Round round) override { co_await play({"_start_round", &round}); }
  void end_round(const Received& received) override {
    call_at_once({"_end_round", {}, [&] {
                    nb::list pairs;
                    for (const auto& [from, message] : received)
                      pairs.append(nb::make_tuple(from, to_python(message)));
                    return pairs;
                  }});
  }
};

class PythonFreeDevice final : public InPython<FreeDevice> {
 public:
  using InPython::InPython;

 private:
  Task<> run_freely(Neighbourhood around) override { co_await play({"_run_freely", &around}); }
};

nb::list to_list(const std::vector<ModelChange>& changes) {
  nb::list list;
  for (const ModelChange& change : changes) list.append(to_python(change.numbers));
  return list;
}

void sort_extras(nb::handle list, std::vector<ModelChange>& changes, std::vector<Tensor>& tensors) {
  for (const nb::handle extra : list) {
    if (nb::isinstance<TensorHandle>(extra)) {
      tensors.push_back(tensor_from(extra));
    } else {
      changes.push_back({weights_from(extra)});
    }
  }
}

class PythonClient final : public InPython<FederatedClient> {
 public:
  PythonClient(const DeviceSetup& setup, SharedClass python)
      : InPython(setup, std::move(python)), uses_epochs_(setup.strategy->uses_epochs) {}

  Weights personal_model(const Weights* shared) const override {
    if (!overrides("personal_model")) return FederatedClient::personal_model(shared);
    Weights chosen;
    // Running Python code changes the actor, though the hook must not change the client.
    const_cast<PythonClient*>(this)->call_at_once(
        {"_personal_model",
         {},
         [&] { return to_python(FederatedClient::personal_model(shared)); },
         [&](nb::handle given) { chosen = weights_from(given); }});
    return chosen;
  }

 private:
  std::int64_t steps_wanted() const override {
    return uses_epochs_ ? FederatedClient::steps_wanted() : 1;
  }

  Task<LocalOutcome> train_locally(LocalRound round, Optimizer fresh) override {
    ClientRound scope{&round, &fresh, &eager_state_};
    const std::int64_t counted = tally().steps;
    LocalOutcome outcome;
    co_await play({"_fit", &scope,
                   [&] {
                     const TrainingRequest& request = round.request;
                     return nb::make_tuple(request.round, to_python(request.model),
                                           to_list(request.extras), round.steps, round.lr,
                                           to_python(request.tensors));
                   },
                   [&](nb::handle given) {
                     outcome.trained = weights_from(given[0]);
                     sort_extras(given[1], outcome.extras, outcome.tensors);
                   }});
    // Steps by hand on its own model were counted when that was set.
    if (outcome.trained.value.id() != model_.value.id())
      count_steps(steps_by_hand(outcome.trained, round.request.model));
    outcome.steps = tally().steps - counted;
    co_return outcome;
  }

  void on_result_accepted(const Message& result) override {
    if (overrides("on_accepted"))
      call_at_once({"_on_accepted", {}, [&] { return to_python(result); }});
  }

  bool uses_epochs_;
  Value eager_state_;
};

class PythonServer final : public InPython<Server> {
 public:
  using InPython::InPython;

  Task<> run() override { return play({"_run"}); }
};

class PythonSynchronousServer final : public InPython<SynchronousServer> {
 public:
  using InPython::InPython;

 private:
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) override {
    call_at_once({.method = "_extras", .on_return = [&](nb::handle given) {
                    sort_extras(given, request.extras, request.tensors);
                  }});
    SynchronousServer::invite(clients, std::move(request));
  }

  void take_upload(DeviceId client, const Message& upload) override {
    if (overrides("aggregate")) {
      uploads_.push_back({client, upload});
    } else {
      SynchronousServer::take_upload(client, upload);
    }
  }

  Task<> conclude_round() override {
    std::optional<Weights> change = changes_.take();
    if (!uploads_.empty()) {
      co_await play({"_aggregate",
                     {},
                     [this] { return to_python(std::exchange(uploads_, {})); },
                     [&](nb::handle given) {
                       if (!given.is_none()) change = weights_from(given);
                     }});
    }
    if (change) co_await play({"_advance", {}, [&] { return to_python(*change); }});
  }

  std::vector<Reply> uploads_;
};

class PythonSelector final : public ClientSelector {
 public:
  /// Without a class, the server's own object chooses.
  PythonSelector(Server& server, const SharedClass& python) : ClientSelector(server) {
    if (python) own_.emplace(python->make, &server, server.model());
  }

  Task<std::vector<DeviceId>> choose(int count) override {
    std::vector<DeviceId> chosen;
    Hook hook{"_choose",
              {},
              [&] { return nb::int_(count); },
              [&](nb::handle given) {
                for (const nb::handle id : given) chosen.push_back(nb::cast<DeviceId>(id));
              }};
    Actor& actor = own_ ? *own_ : dynamic_cast<HasActor&>(server()).actor();
    co_await HookCall::play(&actor, std::move(hook));
    co_return chosen;
  }

 private:
  std::optional<Actor> own_;
};

auto selector_by(const SharedClass& python) {
  return [python](Server& server) { return std::make_unique<PythonSelector>(server, python); };
}

}  // namespace

void give_role(Strategy& strategy, const PythonClass& python) {
  const auto shared = std::make_shared<const PythonClass>(python);
  if (python.role == "Device") {
    strategy.make_device = make<PythonDevice>(shared);
    strategy.kind = ContactStrategy{.broadcasts = python.overrides.contains("on_message")};
  } else if (python.role == "RoundDevice") {
    strategy.make_device = make<PythonRoundDevice>(shared);
    strategy.kind = GraphStrategy{Pace::kRounds};
  } else if (python.role == "FreeDevice") {
    strategy.make_device = make<PythonFreeDevice>(shared);
    strategy.kind = GraphStrategy{Pace::kFree};
  } else if (python.role == "Client") {
    strategy.make_device = make<PythonClient>(shared);
    strategy.is_personal = strategy.is_personal || python.overrides.contains("personal_model");
  } else if (python.role == "Selector") {
    strategy.make_selector = selector_by(shared);
  } else {
    if (python.role == "Server") {
      strategy.make_server = make<PythonServer>(shared);
      strategy.kind = ServerLoopStrategy();
    } else {
      strategy.make_server = make<PythonSynchronousServer>(shared);
      if (strategy.as<SynchronousStrategy>() == nullptr) strategy.kind = SynchronousStrategy();
    }
    if (python.overrides.contains("choose")) strategy.make_selector = selector_by(nullptr);
  }
}

AggregationRule aggregation_by(SharedObject make) {
  const auto aggregate = [make = std::move(make)](const std::vector<Term>& terms) {
    Actor actor(make, nullptr, terms.front().weights);
    const auto as_lists = [&] {
      nb::list vectors;
      nb::list weights;
      for (const Term& term : terms) {
        vectors.append(to_python(term.weights));
        weights.append(term.coefficient);
      }
      return nb::make_tuple(vectors, weights);
    };
    Weights result;
    HookCall::call_at_once(actor, {"_aggregate", {}, as_lists, [&](nb::handle given) {
                                     result = weights_from(given);
                                   }});
    return result;
  };
  return {.kind = AggregationRule::Kind::kOwn, .own = {aggregate}};
}

}  // namespace starling::python
