#pragma once

#include "devices/api/client_pool.h"

namespace starling {

/// For a downlink codec `of: changes`. The server and its clients keep a copy of the model, and in
/// each round the copy gains a compressed step towards the server's (Gruntkowska, Tyurin and
/// Richtarik, EF21-P, ICML 2023). A client gets the steps that it has missed, or the whole copy if
/// that is shorter or the server cannot be sure what the client has.
class SharedCopy {
 public:
  /// From now on, each TrainingRequest of the pool carries the copy in place of its model.
  SharedCopy(ClientPool& pool, Weights model, int full_bits);
  SharedCopy(const SharedCopy&) = delete;
  SharedCopy& operator=(const SharedCopy&) = delete;

  const Weights& numbers() const { return copy_; }
  /// Once a round, with what Device::packed_difference made of the way to the server's model.
  void add(Message::Part step);

 private:
  Message::Part part_for(DeviceId client) const;

  Weights copy_;
  Encoding whole_;
  Message::Part step_;
  std::int64_t version_ = 0;
  std::map<DeviceId, std::int64_t>
      confirmed_;  ///< The version that each client is known to have had.
};

}  // namespace starling
