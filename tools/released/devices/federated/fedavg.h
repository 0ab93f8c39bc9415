// A header of 0.1.0. It keeps the plug-ins that were written for it compiling.
#pragma once

#include "devices/api/synchronous_server.h"
#include "devices/federated/client.h"
#include "devices/server.h"

namespace starling {

class FedAvgServer : public SynchronousServer {
 public:
  using SynchronousServer::SynchronousServer;

 protected:
  virtual std::vector<Message::Part> announce() { return {packed(model_)}; }
  virtual std::vector<Message::Part> tailor(DeviceId /*client*/, std::vector<Message::Part> parts) {
    return parts;
  }
  virtual void receive(const Update& update) { changes_.add(update.change(), update.examples()); }

 private:
  void invite(const std::vector<DeviceId>& clients, TrainingRequest request) final {
    const std::vector<Message::Part> parts = announce();
    const Time finish_by = request.finish_by < 0 ? kNever : static_cast<Time>(request.finish_by);
    for (const DeviceId client : clients)
      pool().ask(client, Assignment::message(request.round, finish_by, tailor(client, parts)));
  }
  void take_upload(DeviceId client, const Message& upload) final { receive({client, upload}); }
};

template <class ServerKind = FedAvgServer, class ClientKind = Client>
Strategy synchronous() {
  return synchronous_strategy<ServerKind, ClientKind>();
}

}  // namespace starling
